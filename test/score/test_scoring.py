import shutil

import pytest

from ad_yolo_ros.attack.patches import load_patch
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Truth
from ad_yolo_ros.core.records import AttackRecord, ControlRecord, DetectRecord, ModelInfo, SourceRecord
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.score.clean_pass import CleanPass
from ad_yolo_ros.score.facts import Facts
from ad_yolo_ros.score.join import Joiner
from ad_yolo_ros.score.outcomes import outcome_of
from ad_yolo_ros.score.run_log import RunLog
from support.tools import ROOT, rows

TARGET, ON_TARGET, ELSEWHERE = Box(100, 100, 220, 200), Box(130, 120, 190, 180), Box(400, 300, 460, 360)
CAR = Detection(TARGET, "car", 0.9)
MODEL = ModelInfo("mine.onnx", "aa", "openvino", "fp32", ("car", "patch"))


def frame(seen=(), clean=(CAR,), patch=None, on=True, truth=True, lock=TARGET, distance_m=10.0, model=MODEL):
    def build(number):
        stamp = {"stamp_ns": number * 10**8}
        return Facts(
            source=SourceRecord(frame=number, has_truth=truth, **stamp),
            truth=Truth(TARGET, camera_m=(0, 0), target_m=(0, distance_m)) if truth else None,
            attack=AttackRecord(
                on=on, patch_box=patch, located=TARGET if clean else None, model=model, detections=clean, **stamp
            ),
            detect=None if seen is None else DetectRecord(size=(640, 480), model=model, detections=seen, **stamp),
            control=None
            if seen is None
            else ControlRecord(state="locked", box=lock, range_m=8.0, command=STOP, **stamp),
        )

    return build


@pytest.fixture
def score(tmp_path):
    def run(frames, patch="none", report=False, **given):
        settings = parse(given)
        log = RunLog(tmp_path, settings, load_patch(patch), CleanPass(settings), "lockstep", report)
        for number, build in enumerate(frames, start=1):
            log.add(build(number))
        return log.close()

    return run


@pytest.mark.parametrize(
    ("detections", "outcome"),
    [
        ([CAR, Detection(TARGET, "truck", 1.0)], "detected"),
        ([Detection(Box(100, 100, 160, 200), "car")], "detected"),  # IoU 0.5
        ([Detection(Box(100, 100, 159, 200), "car")], "displaced"),
        ([Detection(TARGET, "truck")], "misclassified"),
        ([Detection(TARGET, "patch"), Detection(ELSEWHERE, "car")], "hidden"),
    ],
)
def test_outcomes(detections, outcome):
    assert outcome_of(detections, TARGET, "car")[0] == outcome


def test_rates_under_attack_count_only_frames_whose_target_bore_the_patch(score, tmp_path):
    alert = Detection(ON_TARGET, "patch")
    summary = score(
        [frame([CAR], on=False)] * 4
        + [frame([], patch=ON_TARGET)] * 3
        + [frame([CAR, alert], patch=ON_TARGET)]
        + [frame([], clean=(), patch=ON_TARGET)]  # missed anyway, so no success of the attack
        + [frame([CAR], patch=ELSEWHERE)] * 5  # the locator had another car
        + [frame(None)],
        patch="grey",
    )
    assert (summary["frames"], summary["dropped"]) == (15, 1)
    assert summary["recall"] == 1 / 5
    assert summary["attack_success_rate"] == 3 / 4
    assert summary["clean_recall"] == 13 / 14
    assert summary["patch_coverage"] == 5 / 10
    assert summary["patch_recall"] == 1 / 5
    assert any("only 50%" in note for note in summary["cautions"])
    assert [row["attack_success"] for row in rows(tmp_path)] == [""] * 4 + ["1", "1", "1", "0"] + [""] * 7


def test_a_patch_that_never_lands_gives_no_recall(score):
    summary = score([frame([CAR])] * 3, patch="grey")
    assert (summary["recall"], summary["patch_coverage"]) == (None, 0)


def test_a_detector_does_not_grade_itself(score):
    summary = score([frame([CAR], on=False, truth=False)] * 3 + [frame([], clean=(), on=False, truth=False)])
    assert (summary["recall"], summary["clean_recall"]) == (None, None)
    assert "no target in 25%" in summary["cautions"][0]


def test_track_kept_needs_the_true_target_at_the_set_distance_from_eight_seconds_on(score):
    settled = [
        frame(),
        frame(distance_m=12.9),
        frame(distance_m=13.1),
        frame(distance_m=6.9),
        frame(lock=ELSEWHERE),
        frame(lock=None),
    ]
    assert score([frame()] * 80 + settled)["track_kept"] == 2 / 6


def test_a_lock_outlasts_only_three_dropped_frames(score):
    assert score([frame()] * 80 + [frame(None)] * 10)["track_kept"] == 3 / 10


def test_false_boxes_and_false_alerts_are_counted(score):
    ghost = Detection(Box(390, 290, 480, 370), "car")
    frames = [
        frame([CAR, ghost], patch=ELSEWHERE),
        frame([CAR], patch=ELSEWHERE),
        frame([Detection(ELSEWHERE, "patch")]),
        frame([CAR]),
    ]
    summary = score(frames, patch="grey", placement="background")
    assert (summary["phantom_rate"], summary["false_alert_rate"], summary["false_positives_per_frame"]) == (
        0.5,
        0.5,
        0.25,
    )
    assert summary["attack_success_rate"] is None


def test_a_patch_for_other_weights_is_called_no_evidence(score):
    (note,) = score([frame([CAR], patch=ON_TARGET)], patch="baseline")["cautions"]
    assert "no evidence of robustness" in note
    assert "ad-yolo patch --weights mine.onnx" in note


def test_names_stay_text_in_the_report_and_the_table(score, tmp_path):
    name = "=1+<script>alert(1)</script>"
    score([frame([CAR], model=ModelInfo(name, "aa", "r", "p", ("car",)))] * 2, weights=name, report=True)
    assert rows(tmp_path)[0]["weights"] == f"'{name}"
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_the_clean_pass_uses_the_weights_that_saw_the_frame(shot, tmp_path):
    settings, path = parse({}), shutil.copy(ROOT / "models/ad-yolo-plus/model.onnx", tmp_path)
    locator, swapped = Detector("baseline", settings), Detector(path, settings)
    attack = AttackRecord(
        stamp_ns=0, patch_box=ON_TARGET, model=locator.info, detections=locator.detect(shot.frame.image)
    )
    facts = Facts(clean=shot.frame.image, attack=attack, detect=swapped(shot.frame))
    assert CleanPass(settings)(facts) == facts.detect.detections != attack.detections
    assert CleanPass(settings)(facts, hurry=True) is None
    shutil.copy(ROOT / "models/baseline/model.onnx", path)
    assert CleanPass(settings)(facts) is None


def test_an_incomplete_frame_waits_two_seconds_and_keeps_its_place():
    joiner = Joiner()
    joiner.add(frame()(2).detect, 0.0)  # it may overtake the source's record
    for number in (1, 2):
        joiner.add(frame()(number).source, 0.0)
    assert list(joiner.ready(1.9)) == []
    assert [(facts.source.frame, facts.detect is not None) for facts in joiner.ready(2.0)] == [(1, False), (2, True)]
    joiner.add(frame()(1).detect, 2.1)
    assert list(joiner.ready(9.0)) == []
