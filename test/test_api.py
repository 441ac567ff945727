"""The Python API, as a notebook or a user's own tests call it."""

import re
import sys

import pytest

import ad_yolo_ros
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from support.tools import ROOT, run, summary


def test_importing_it_loads_nothing_heavy_and_a_replay_neither_torch_nor_ros(tmp_path):
    code = f"""if True:
        import sys, ad_yolo_ros
        print(sorted(sys.modules.keys() & {{"numpy", "pydantic", "torch", "rclpy"}}))
        ad_yolo_ros.replay({str(CHECK_FRAMES / "1.jpg")!r}, patch="grey", defence="patchzero", out="run")
        print(sorted(sys.modules.keys() & {{"torch", "rclpy"}}))
    """
    assert run(sys.executable, "-c", code, cwd=tmp_path).split() == ["[]", "[]"]


def test_every_public_name_is_there_and_documented():
    page = (ROOT / "docs/python.md").read_text() + (ROOT / "docs/extending.md").read_text()
    assert sorted(name for names in ad_yolo_ros._PUBLIC.values() for name in names) == sorted(ad_yolo_ros.__all__)
    for name in ad_yolo_ros.__all__:
        assert getattr(ad_yolo_ros, name).__name__ == name
        assert re.search(rf"\b{name}\b", page), name


def test_a_detector_finds_the_simulators_target(shot):
    detector = ad_yolo_ros.load_detector("baseline", threshold=0.5)
    assert max(each.box.iou(shot.truth.box) for each in detector.detect(shot.frame.image)) > 0.8
    with pytest.raises(ad_yolo_ros.UserError, match="BGR bytes"):
        detector.detect(None)
    with pytest.raises(ad_yolo_ros.UserError, match="did you mean 'threshold'"):
        ad_yolo_ros.load_detector(treshold=0.5)


def test_a_patch_is_made_replayed_and_evaluated_with_results_as_objects(small_set, tmp_path):
    made = ad_yolo_ros.optimise_patch(
        "baseline", small_set, tmp_path / "p.png", steps=2, batch=2, start="baseline", rate=0.001
    )
    assert "still falling" in made.doubts[0]
    given = {"weights": "baseline", "patch": made.path, "target": "vehicle"}
    run = ad_yolo_ros.replay(small_set / "images/val", out=tmp_path / "run", **given)
    assert (
        run.attack_success_rate == summary(run.folder)["attack_success_rate"] > run.controls["grey"].attack_success_rate
    )
    assert [row.frame for row in run.rows()] == [1, 2, 3, 4, 5, 6]
    assert str(run).startswith(run.verdict)
    assert ad_yolo_ros.RunResult.read(run.folder) == run
    scored = ad_yolo_ros.evaluate(small_set, controls=False, out=tmp_path / "set", patch_ratio=[0.05, 0.3], **given)
    clean, small, large = scored.results
    assert (scored.images, small.patch_ratio, large.patch_ratio) == (6, 0.05, 0.3)
    assert large.target_ap50 < clean.target_ap50


def test_a_run_of_format_1_opens_as_a_result():
    result = ad_yolo_ros.RunResult.read(ROOT / "test/report/format-1-run")
    assert (result.format, result.frames) == (1, len(result.rows()))
