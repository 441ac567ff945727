"""Double masking: the masks' coverage, the proof, attempts to break a certificate, and finding and losing a target."""

import itertools
import json
import math

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples_of
from hypothesis import strategies as st

import ad_yolo_ros
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.defences.double_mask.defence import DoubleMask
from ad_yolo_ros.defences.double_mask.masks import (
    CELL_PX,
    CELLS,
    MARGIN,
    crop_of,
    guarded_spans,
    masks_of,
    pairs_of,
    window_of,
)
from ad_yolo_ros.defences.double_mask.verifier import Answers, Verifier
from ad_yolo_ros.metrics.rows import read_rows
from support.tools import ad_yolo, summary

SETTINGS = {"defence": "double-mask", "weights": "baseline", "target": "vehicle"}
FRAME = Box(0, 0, 640, 480)


@pytest.fixture(scope="module")
def verifier():
    settings = parse(SETTINGS)
    return Verifier(DoubleMask.weights_file(settings), settings)


def blind(image, threshold=None):
    return ()


@given(st.floats(12, 400), st.floats(12, 300), st.floats(0.02, 0.7), st.integers(0, 2**31))
def test_some_mask_hides_every_pixel_that_a_patch_anywhere_changes_after_resampling(width, height, ratio, seed):
    rng = np.random.default_rng(seed)
    prior = Box.around(*rng.uniform((0, 0), (640, 480)), width, height)
    window, side = window_of(prior), math.floor(MARGIN * math.sqrt(ratio * prior.area))
    left, top = rng.uniform(np.subtract(window[:2], side), window[2:]).astype(int).tolist()
    image = np.zeros((480, 640, 3), np.uint8)
    before = crop_of(image, window)
    image[max(0, top) : max(0, top + side), max(0, left) : max(0, left + side)] = 255
    x, y, across, down = cv2.boundingRect(cv2.absdiff(crop_of(image, window), before).max(axis=2))
    masks = masks_of(guarded_spans(prior, ratio)) * CELL_PX
    assert ((masks[:, :2] <= (x, y)) & (masks[:, 2:] >= (x + across, y + down))).all(axis=1).any()
    assert 0 <= masks.min() < masks.max() <= CELLS * CELL_PX


@given(st.integers(3, 24), st.integers(3, 24), st.integers(0, 2**31))
@examples_of(max_examples=25)
def test_nothing_under_a_mask_changes_an_answer_of_its_row(verifier, across, down, seed):
    rng, pairs, masks = np.random.default_rng(seed), pairs_of((across, down)), masks_of((across, down))
    crop, row = rng.random((1, 3, 72, 72), np.float32), rng.integers(len(masks))
    other, (x1, y1, x2, y2) = crop.copy(), masks[row] * CELL_PX
    other[..., y1:y2, x1:x2] = rng.integers(0, 2, other[..., y1:y2, x1:x2].shape)
    one, two = (
        verifier._session.run(None, {"crops": each, "visible": pairs.visible[None]})[0][0] for each in (crop, other)
    )
    assert np.array_equal(one[pairs.numbers[row]], two[pairs.numbers[row]])
    assert len(masks) == 1 or not np.array_equal(one, two)


@given(st.integers(0, 2**31), st.floats(0.5, 25))
@examples_of(max_examples=300)
def test_no_answers_outside_one_row_break_a_certificate(seed, spread):
    """This attacker sets every answer that could see its patch, and the detector's box, as it likes."""
    rng, target = np.random.default_rng(seed), Box(100, 100, 200, 180)
    prior = Box(*(target + rng.normal(0, spread / 2, 4)))

    def symmetric(values):
        return np.triu(values) + np.triu(values, 1).swapaxes(-1, -2)

    table = np.moveaxis(symmetric(rng.normal(0, spread, (5, 4, 4))), 0, 2) + np.array([*target, 25])
    if not Answers(table[..., :4], table[..., 4], prior, (24, 24)).certify(target, 0.3, FRAME):
        assert spread > 2
        return
    for row, ways in itertools.product(range(4), itertools.product((-999, 999), repeat=4)):
        forged = table + np.array([*ways, -999])
        forged[row], forged[:, row] = table[row], table[:, row]
        answers = Answers(forged[..., :4], forged[..., 4], prior, (24, 24))
        assert answers.presence > 0
        assert answers.box(Box(*np.add(target, ways))).iou(target) >= 0.5


def test_a_patch_that_the_masks_are_too_small_for_is_not_certified(verifier, shot):
    image, target = shot.frame.image, shot.truth.box
    answers = verifier(image, target, 0.3)
    assert [answers.certify(target, ratio, FRAME) for ratio in (0.3, 0.6)] == [True, False]


@pytest.mark.parametrize(
    ("objective", "offset"), [("hide", (0.2, 0.15)), ("shrink", (0.2, 0.15)), ("grow", (-0.2, -0.15))]
)
def test_a_gradient_attack_moves_the_answers_and_breaks_no_certificate(verifier, shot, objective, offset):
    image, target = shot.frame.image.copy(), shot.truth.box
    clean = verifier(image, target, 0.3)
    assert clean.certify(target, 0.3, FRAME)
    threat = threat_of(parse(SETTINGS | {"attack": "patch-pgd", "attack_steps": 25, "attack_objective": objective}))
    threat.paste(image, [], 0, target, patch_box(target, 0.3, offset))
    attacked = verifier(image, target, 0.3)
    if objective == "hide":
        assert attacked.logits.mean() < clean.logits.mean() - 0.2
    else:
        assert (attacked.estimate.area / clean.estimate.area - 1) * (1 if objective == "grow" else -1) > 0.03
    assert attacked.presence > 0
    assert attacked.box().iou(target) >= 0.5


def followed(frames, detect=blind, **given):
    defence = DoubleMask(parse(SETTINGS | given))
    return [
        (defence(detect, Frame(number * 10**8, image)), defence.verification)[1] for number, image in enumerate(frames)
    ]


def test_it_finds_a_target_that_the_detector_never_sees_and_raises_the_alert(shot):
    image, target = shot.frame.image.copy(), shot.truth.box
    paste(image, load_patch("baseline", simulator=True).for_target(image, target), patch_box(target, 0.3))
    for named in ({}, {"target_box": list(target)}):
        last = followed([image] * 20, **named)[-1]
        assert last.box.iou(target) >= 0.5
        assert last.disagrees


def test_a_first_lock_on_one_end_of_a_car_grows_to_the_whole(simulator):
    settings = parse({"scenario": "drone-static", "seed": 215})
    with Bridge(simulator.address, settings) as bridge:
        bridge.start_round(settings)
        shot = bridge.capture_paused()
    image, target = shot.frame.image.copy(), shot.truth.box
    paste(image, load_patch("baseline", simulator=True).for_target(image, target), patch_box(target, 0.3))
    piece = target._replace(x2=target.x1 + 0.35 * target.width)
    (first,) = followed([image], lambda *_: (Detection(piece, "car"),))
    assert first.box.iou(target) > 0.7


def test_it_lets_go_of_a_target_that_has_left_and_does_not_move_to_a_neighbour(shot):
    image, target = shot.frame.image, shot.truth.box
    x1, y1, x2, y2 = (round(edge) for edge in Box.around(*target.centre, 1.3 * target.width, 1.3 * target.height))
    gone, shift = image.copy(), 2 * (x2 - x1)
    gone[y1:y2, x1:x2] = image[y2 : 2 * y2 - y1, x1:x2]
    gone[y1:y2, x1 + shift : x2 + shift] = image[y1:y2, x1:x2]

    def detect(picture, threshold=None):
        return (Detection(target if picture is image else target.moved(shift, 0), "car"),)

    verifications = followed([image] * 5 + [gone] * 40 + [image] * 5, detect)
    assert all(each.box and not each.disagrees for each in verifications[:5])
    assert not any(each.box for each in verifications[15:45])
    assert verifications[-1].box.iou(target) > 0.8


def test_a_faint_box_that_the_camera_turns_past_does_not_take_the_lock(shot):
    image, target = shot.frame.image.copy(), shot.truth.box
    x1, y1, x2, y2 = map(round, Box.around(*target.centre, 1.3 * target.width, 1.3 * target.height))
    image[y1:y2, x2 : 2 * x2 - x1] = image[y1:y2, x1:x2]
    shifts = [-round(number * (x2 - x1) / 12) for number in range(15)]
    frames = [np.roll(image, (round(240 - target.centre[1]), shift), axis=(0, 1)) for shift in shifts]
    boxes = {id(each): target.moved(shift, 240 - target.centre[1]) for each, shift in zip(frames, shifts, strict=True)}

    def detect(picture, threshold=None):
        return Detection(boxes[id(picture)], "car"), Detection(boxes[id(picture)].moved(x2 - x1, 0), "car", 0.1)

    assert followed(frames, detect)[-1].box.iou(boxes[id(frames[-1])]) > 0.8


def test_far_traffic_that_the_detector_barely_sees_does_not_take_the_lock(data):
    detector = ad_yolo_ros.load_detector(**SETTINGS)
    with av.open(next(data.glob("video/**/test_video.mp4"))) as video:
        for frame in itertools.islice(video.decode(video=0), 8):
            detector.detect(frame.to_ndarray(format="bgr24"))
            assert detector.defence.verification.box.iou(Box(810, 408, 945, 497)) > 0.7


@pytest.mark.parametrize(
    ("given", "defence", "patch"),
    [
        ({}, "double-mask", "double-mask"),
        ({"patch": "baseline", "target": "vehicle"}, "double-mask", "baseline"),
        ({"defence": "none"}, "none", "ad-yolo-plus"),
        ({"weights": "ad-yolo-plus"}, "none", "ad-yolo-plus"),
        ({"target": "person"}, "none", "ad-yolo-plus"),
        ({"camera": "thermal"}, "none", "kgat"),
        ({"attack": "cls"}, "none", "none"),
        ({"source": "/camera/image_raw"}, "none", "none"),
    ],
)
def test_a_live_run_that_names_no_detector_is_guarded(given, defence, patch):
    settings = parse(given, live=True)
    assert (settings.defence, settings.patch) == (defence, patch)


def test_a_class_that_the_verifier_does_not_know_is_refused():
    with pytest.raises(UserError, match="knows vehicle, and not 'person'"):
        ad_yolo_ros.load_detector("baseline", defence="double-mask", target="car,person")


def test_in_the_loop_it_holds_the_car_that_the_patch_hides_and_every_frame_says_so(tmp_path):
    given = {"patch": "baseline", "patch_start_s": 0.5, "scenario": "drone-moving", "duration_s": 5, "seed": 100}
    result = ad_yolo_ros.campaign(rounds=1, out=tmp_path, **SETTINGS | given | {"defence": ["none", "double-mask"]})
    alone, defended = result.results
    assert (alone.verified_rate, alone.certified_recall) == (None, None)
    assert alone.recall < 0.4 < 0.95 < defended.recall
    assert defended.recall >= defended.certified_recall > 0.8
    rows = list(read_rows(tmp_path / "rounds/2-drone-moving-100"))
    assert all(row.verified is not None and (row.outcome == "detected" or not row.certified) for row in rows)


def test_certify_follows_real_vehicles_around_a_stock_model(data, coco_model, tmp_path):
    options = "--images", 1, "--min-px", 100, "--patch-ratio", 0.3, "--target", "vehicle", "--out", tmp_path
    ad_yolo(
        "certify",
        "--defence",
        "double-mask",
        "--weights",
        coco_model,
        "--data",
        data / "vehicles/street-photos",
        *options,
    )
    (result,) = summary(tmp_path)["results"]
    assert result["recall"] >= result["certified_recall"] > 0.3
    assert (result["lingering_rate"] is None) == (summary(tmp_path)["departures"] == 0)
    assert "Certified recall" in (tmp_path / "report.html").read_text()


def test_live_it_says_verified_in_the_detections_and_the_diagnostics_and_alerts_with_no_patch_class(probe, tmp_path):
    from diagnostic_msgs.msg import DiagnosticArray
    from std_msgs.msg import Bool, String

    records, alerts = probe.listen(String, "/guarded/detections/json"), probe.listen(Bool, "/guarded/patch_alert")
    reports = probe.listen(DiagnosticArray, "/diagnostics")
    ad_yolo(
        "run", *(f"{k}:={v}" for k, v in SETTINGS.items()), "namespace:=guarded", "duration_s:=4", f"out:={tmp_path}"
    )
    assert np.mean([json.loads(each.data)["verification"]["box"] is not None for each in records]) > 0.9
    assert any(each.data for each in alerts)
    assert ("verified", "true") in {(pair.key, pair.value) for each in reports for pair in each.status[0].values}
    assert summary(tmp_path)["certified_recall"] > 0.5
