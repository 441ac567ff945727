import shutil

import pytest

from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Truth
from ad_yolo_ros.core.records import AttackRecord, ControlRecord, DetectRecord, ModelInfo, SourceRecord
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.evaluation.gates import limits_of, run_breach
from ad_yolo_ros.metrics.clean_pass import CleanPass
from ad_yolo_ros.metrics.facts import Facts
from ad_yolo_ros.metrics.outcomes import outcome_of
from ad_yolo_ros.metrics.ranking import Ranking
from ad_yolo_ros.metrics.rows import Row
from ad_yolo_ros.report.join import Joiner
from ad_yolo_ros.report.run_log import RunLog
from support.tools import ROOT, rows

TARGET, ON_TARGET, ELSEWHERE = Box(100, 100, 220, 200), Box(130, 120, 190, 180), Box(400, 300, 460, 360)
CAR = Detection(TARGET, "car", 0.9)
MODEL = ModelInfo("mine.onnx", "aa", "openvino", "fp32", ("car", "patch"))


def frame(
    seen=(), clean=(CAR,), patch=None, on=True, truth=True, lock=TARGET, distance_m=10.0, model=MODEL, state="locked"
):
    def build(number):
        stamp = {"stamp_ns": number * 10**8}
        return Facts(
            source=SourceRecord(frame=number, has_truth=truth, **stamp),
            truth=Truth(TARGET, camera_m=(0, 0), target_m=(0, distance_m)) if truth else None,
            attack=AttackRecord(
                on=on, patch_box=patch, located=TARGET if clean else None, model=model, detections=clean, **stamp
            ),
            detect=None if seen is None else DetectRecord(size=(640, 480), model=model, detections=seen, **stamp),
            control=None if seen is None else ControlRecord(state=state, box=lock, range_m=8.0, command=STOP, **stamp),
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


def test_recall_counts_every_frame_from_the_onset_and_attack_success_the_patched_ones(score, tmp_path):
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
    assert summary["recall"] == 6 / 10
    assert summary["attack_success_rate"] == 3 / 4
    assert summary["clean_recall"] == 13 / 14
    assert summary["patch_coverage"] == 5 / 10
    assert summary["patch_recall"] == 1 / 5
    assert any("only 50%" in note for note in summary["cautions"])
    assert [row["attack_success"] for row in rows(tmp_path)] == [""] * 4 + ["1", "1", "1", "0"] + [""] * 7


def test_a_frame_that_the_locator_misses_counts_against_recall(score):
    summary = score([frame([CAR], patch=ON_TARGET)] * 3 + [frame([], clean=())] * 7, patch="grey")
    assert (summary["recall"], summary["clean_recall"], summary["counted"]["recall"]) == (0.3, 0.3, 10)
    assert "under 0.5" in run_breach(summary, limits_of([("recall", 0.5)]))


@pytest.mark.parametrize(("on", "recall"), [(True, 1), (False, None)])
def test_a_patch_that_never_lands_or_never_comes_on_passes_no_gate(score, on, recall):
    summary = score([frame([CAR], on=on)] * 3, patch="grey")
    assert summary["recall"] == recall
    assert "never applied" in run_breach(summary, limits_of([("clean_recall", 0.5)]))


@pytest.mark.parametrize(("onset_s", "counted"), [(0.5, 70), (4, 70), (8, 30), (14, 0), (30, 0)])
def test_track_kept_waits_four_seconds_after_the_onset(score, onset_s, counted):
    frames = [frame(on=index >= onset_s * 10) for index in range(150)]
    assert score(frames, patch="grey")["counted"]["track_kept"] == counted


def test_coasting_is_not_keeping_nor_does_it_become_so_in_a_dropped_frame(score):
    assert score([frame()] * 81 + [frame(state="coasting")] * 2 + [frame(None)])["track_kept"] == 1 / 4


def test_a_box_of_any_of_the_targets_classes_counts_in_ap50():
    ranking, facts = Ranking("vehicle"), frame([Detection(TARGET, "truck", 0.9)])(1)
    ranking.add(facts, Row(1, 0, 0, "detected"))
    assert ranking.ap50() == pytest.approx(1)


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
    note = score([frame([CAR], patch=ON_TARGET)], patch="baseline")["cautions"][-1]
    assert "no evidence of robustness" in note
    assert "ad-yolo patch --weights mine.onnx" in note


def test_names_stay_text_in_the_report_and_the_table(score, tmp_path):
    name = "=1+<script>alert(1)</script>"
    score([frame([CAR], model=ModelInfo(name, "aa", "r", "p", ("car",)))] * 2, weights=name, report=True)
    assert rows(tmp_path)[0]["weights"] == f"'{name}"
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_a_cameras_password_stays_out_of_the_summary(score):
    assert score([], source="rtsp://me:se@cr/et@127.0.0.1:1/a")["settings"]["source"] == "rtsp://***@127.0.0.1:1/a"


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
