import shutil
import signal

import cv2
import pytest
from mcap.reader import make_reader

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.runner.lockstep import run_round
from ad_yolo_ros.training.dataset import Dataset
from support.dialects import Dialect
from support.tools import Command, ad_yolo, alive, rows, summary, untimed, wait_for


def results(tmp_path, *arguments):
    ad_yolo("campaign", "--rounds", 1, "--seed", 210, "--duration-s", 11, *arguments, "--out", tmp_path / "campaign")
    return summary(tmp_path / "campaign")["results"]


def test_the_baseline_follows_in_every_scenario(tmp_path):
    found = results(tmp_path, "--weights", "baseline", "--patch", "none")
    assert [result["scenario"] for result in found] == list(SCENARIOS)
    assert all(result["recall"] >= 0.97 and result["track_kept"] >= 0.95 for result in found)


def test_the_defence_follows_under_the_baselines_patch_in_every_scenario(tmp_path):
    for result in results(tmp_path, "--weights", "ad-yolo-plus", "--patch", "baseline", "--patch-start-s", 0.5):
        assert min(result["recall"], result["patch_recall"], result["track_kept"], result["patch_coverage"]) >= 0.95


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_run_whose_detections_are_cut_does_not_score_as_kept(tmp_path, monkeypatch, scenario):
    detect, calls = SharedDetector.__call__, []
    monkeypatch.setattr(
        SharedDetector,
        "__call__",
        lambda *arguments: calls.append(1) or (detect(*arguments) if len(calls) <= 5 else ()),
    )
    assert (
        run_round(parse({"scenario": scenario, "patch": "none", "duration_s": 11}), tmp_path, report=False)[
            "track_kept"
        ]
        == 0
    )
    assert {row["cmd_forward_mps"] for row in rows(tmp_path)[13:]} == {"0.0"}


def test_a_command_acts_one_frame_later_or_after_the_set_latency(tmp_path):
    def first_move(name, **given):
        run_round(parse({"patch": "none", "duration_s": 1.2, **given}), tmp_path / name, report=False)
        places = [(row["camera_north_m"], row["camera_east_m"]) for row in rows(tmp_path / name)]
        return next(index for index, place in enumerate(places) if place != places[0])

    assert first_move("late", latency_s=0.5) - first_move("prompt") == 4


def test_an_interrupted_campaign_leaves_nothing_running_and_resumes_to_the_same_rows(tmp_path):
    arguments = [
        "campaign",
        "--weights",
        "baseline",
        "--patch",
        "noise",
        "--scenario",
        "car-moving",
        "--duration-s",
        3,
        "--patch-start-s",
        0.5,
        "--rounds",
        4,
    ]
    with Command(*arguments, "--out", tmp_path / "a") as run:
        done = wait_for(lambda: list(tmp_path.glob("a/rounds/*/summary.json")), "a round")[0]
        children, written = run.children(), done.stat().st_mtime_ns
        run.process.send_signal(signal.SIGINT)
        assert run.end() == 130
    wait_for(lambda: not alive(children), "the workers to go", 10)
    for name in "ab":
        ad_yolo(*arguments, "--out", tmp_path / name)
    assert done.stat().st_mtime_ns == written
    rounds = sorted(tmp_path.glob("a/rounds/*"))
    assert [untimed(path) for path in rounds] == [untimed(path) for path in sorted(tmp_path.glob("b/rounds/*"))]
    (result,) = summary(tmp_path / "a")["results"]
    assert result["recall"] == pytest.approx(sum(summary(path)["recall"] for path in rounds) / 4)


def test_a_campaign_follows_a_routed_target_in_an_outside_simulator(simulator, tmp_path):
    with Dialect(simulator.address, "cosys") as server:
        (result,) = results(tmp_path, "--source", server.url, "--route", "120,0;150,0;190,20", "--weights", "baseline")
    assert (result["patch"], result["track_kept"], server.rejected) == ("none", 1, [])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    run_round(parse({"weights": "baseline", "duration_s": 2, "record": True}), folder)
    return folder


def test_the_bag_is_mcap_with_schemas_and_an_index(recorded):
    with (recorded / "bag/bag.mcap").open("rb") as file:
        found = make_reader(file).get_summary()
    counts = {channel.topic: found.statistics.channel_message_counts[key] for key, channel in found.channels.items()}
    assert {
        counts[f"/ad_yolo/{name}"] for name in ("camera/image_raw", "attacked/image_raw", "camera/camera_info", "truth")
    } == {20}
    assert {schema.encoding for schema in found.schemas.values()} == {"ros2msg"}


@pytest.mark.parametrize(
    "how", [("--patch", "baseline", "--patch-start-s", 0.5), ("--topic", "/ad_yolo/attacked/image_raw")]
)
def test_replaying_a_runs_bag_gives_the_runs_outcomes(recorded, tmp_path, how):
    ad_yolo("replay", recorded / "bag", "--weights", "baseline", *how, "--out", tmp_path / "again")
    for column in ("outcome", "clean_outcome", "attack_success", "score", "patch_x1", "truth_x1"):
        assert [row[column] for row in rows(tmp_path / "again")] == [row[column] for row in rows(recorded)]
    assert summary(tmp_path / "again")["attack_success_rate"] == summary(recorded)["attack_success_rate"] > 0


def test_a_video_gives_the_same_rows_twice_and_scores_both_controls(data, coco_model, tmp_path):
    for name in "ab":
        ad_yolo(
            "replay",
            data / "video/test_video.mp4",
            "--frames",
            "3:7",
            "--weights",
            coco_model,
            "--patch",
            "baseline",
            "--out",
            tmp_path / name,
        )
    assert untimed(tmp_path / "a") == untimed(tmp_path / "b")
    assert [row["frame"] for row in rows(tmp_path / "a")] == list("34567")
    result = summary(tmp_path / "a")
    assert (result["clean_recall"], list(result["controls"])) == (None, ["grey", "noise"])


def test_a_printed_patch_is_scored_against_truth(shot, tmp_path):
    box, frames = shot.truth.box, tmp_path / "frames"
    frames.mkdir()
    cv2.imwrite(str(frames / "1.png"), shot.frame.image)
    shutil.copy(frames / "1.png", frames / "2.png")
    cv2.imwrite(str(frames / "3.png"), cv2.rectangle(shot.frame.image.copy(), (0, 0), (640, 480), (90, 90, 90), -1))
    (tmp_path / "gt.txt").write_text("".join(f"{i},1,{box.x1},{box.y1},{box.width},{box.height}\n" for i in (1, 2, 3)))
    ad_yolo(
        "replay",
        frames,
        "--weights",
        "baseline",
        "--truth",
        tmp_path / "gt.txt",
        "--holds-patch",
        "--out",
        tmp_path / "run",
    )
    result = summary(tmp_path / "run")
    assert (result["recall"], result["clean_recall"], result["attack_success_rate"]) == (2 / 3, None, None)


def test_it_runs_from_a_folder_that_holds_a_clone_and_stray_scripts(tmp_path):
    (tmp_path / "ad_yolo_ros").mkdir()
    (tmp_path / "msgpack.py").write_text("raise SystemExit('shadowed')")
    ad_yolo("record", "--rounds", 1, "--views", 1, "--out", "set", cwd=tmp_path)
    assert len(Dataset([str(tmp_path / "set")], "", [])) == 1  # one round has no val split, and must list none
