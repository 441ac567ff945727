"""The gates and cautions of `replay` and `evaluate`."""

import cv2
import numpy as np
import pytest

from ad_yolo_ros.cli.main import main
from ad_yolo_ros.core.errors import UserError
from support.tools import summary


@pytest.fixture(scope="module")
def footage(shot, tmp_path_factory):
    """Four frames with truth, of which the last is blank. The folder is a labelled set too."""
    folder, box = tmp_path_factory.mktemp("footage"), shot.truth.box
    height, width = shot.frame.image.shape[:2]
    label = f"0 {box.centre[0] / width} {box.centre[1] / height} {box.width / width} {box.height / height}\n"
    for name in ("images/test", "labels/test"):
        (folder / name).mkdir(parents=True)
    for number, image in enumerate([shot.frame.image] * 3 + [np.full_like(shot.frame.image, 90)], start=1):
        cv2.imwrite(str(folder / f"images/test/{number}.png"), image)
        (folder / f"labels/test/{number}.txt").write_text(label)
    (folder / "data.yaml").write_text("test: images/test\nnames: [car]\n")
    (folder / "gt.txt").write_text("".join(f"{i},1,{box.x1},{box.y1},{box.width},{box.height}\n" for i in range(1, 5)))
    return folder


@pytest.fixture
def command(footage, tmp_path, capsys):
    def run(words):
        words = words.format(frames=footage / "images/test", truth=footage / "gt.txt", data=footage)
        status = main([*words.split(), "--weights", "baseline", "--out", str(tmp_path / "out")])
        return status, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("replay {frames} --truth {truth} --fail-under 0.75", ""),
        ("replay {frames} --truth {truth} --patch grey --patch-ratio 0.01 --fail-under 0.8 0.1", "0.7500, under 0.8"),
        ("replay {frames} --truth {truth} --patch grey --patch-start-s 30 --fail-under 0", "never applied"),
        ("replay {frames} --fail-under 0", "recall was not measured"),
        ("evaluate --data {data} --fail-under 0.8", "0.7500, under 0.8"),
        ("evaluate --data {data} --patch grey --patch-ratio 0.01 --fail-over attack_success_rate=0", ""),
        ("evaluate --data {data} --patch none grey --fail-over attack_success_rate=1", "not measured"),
    ],
)
def test_a_gate_sets_the_exit_status_and_leaves_the_report(command, tmp_path, words, fault):
    status, errors = command(words)
    assert status == bool(fault)
    assert fault in errors
    assert (tmp_path / "out/report.html").exists()


def test_a_patch_made_anew_for_each_frame_is_a_threat_with_squares_as_controls(command, tmp_path):
    status, errors = command(
        "replay {frames} --truth {truth} --attack patch-pgd --attack-steps 1 --frames :1 --fail-under 0"
    )
    assert status == 0, errors
    assert list(summary(tmp_path / "out")["controls"]) == ["grey", "noise"]


@pytest.mark.parametrize("source", ["rtsp://127.0.0.1:1/a//b?c=1", "/dev/video99"])
def test_replay_hands_a_camera_to_the_reader_as_it_was_typed(monkeypatch, capsys, source):
    def refuse(settings):
        raise UserError(f"<{settings.source}>")

    monkeypatch.setattr("ad_yolo_ros.evaluation.replay.Recording", refuse)
    assert main(["replay", source]) == 1
    assert f"<{source}>" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "lost"),
    [
        ("replay {frames} --truth {truth}", "75%"),
        ("replay {frames} --patch grey", "100%"),
        ("evaluate --data {data}", "75%"),
    ],
)
@pytest.mark.parametrize("blinds", [True, False])
def test_a_defence_that_ruins_clean_recall_is_in_the_verdict(command, tmp_path, monkeypatch, words, lost, blinds):
    stand_in = np.zeros_like if blinds else np.copy
    monkeypatch.setattr("ad_yolo_ros.defences.jedi.Jedi.filter", staticmethod(stand_in))
    command(f"{words} --defence jedi")
    notes = [note for note in summary(tmp_path / "out")["cautions"] if "jedi harms clean recall" in note]
    assert [lost in note for note in notes] == [True] * blinds
