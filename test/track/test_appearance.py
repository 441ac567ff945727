"""The follower takes up only a vehicle that looks like the target. The pictures are the simulator's."""

import numpy as np
import pytest

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Frame
from ad_yolo_ros.core.records import DetectRecord, ModelInfo, from_json, to_json
from ad_yolo_ros.core.thumbnails import MOST, thumbnails
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.track.controller import Follower

MODEL = ModelInfo("w", "0", "r", "p", ("car",))
PAINTS = {"beige": (0.78, 0.93, 1), "pale blue": (1, 0.93, 0.78), "red": (0.2, 0.2, 1), "black": (0.2, 0.2, 0.2)}


def painted(shot, paint):
    image, (x1, y1, x2, y2) = shot.frame.image.copy(), map(round, shot.truth.box)
    brightness = image[y1:y2, x1:x2].max(2, keepdims=True)
    image[y1:y2, x1:x2] = brightness / brightness.max() * 240 * PAINTS[paint]
    return image


def patched(image, box, offset=(0, 0)):
    image = image.copy()
    paste(image, np.random.default_rng(0).choice(np.uint8([0, 255]), (6, 6, 3)), patch_box(box, 0.3, offset))
    return image


def follow(shot, images):
    """None is a frame without the car."""
    controller, records = Follower(parse({})), []
    for number, image in enumerate(images):
        found = () if image is None else (Detection(shot.truth.box, "car"),)
        small = thumbnails(shot.frame.image if image is None else image, found, "car")
        seen = DetectRecord(stamp_ns=number * 10**8, size=(640, 480), model=MODEL, detections=found, thumbnails=small)
        records.append(controller(seen, shot.intrinsics))
    return records


@pytest.mark.parametrize("gone", [0, 3, 12, 180])
@pytest.mark.parametrize("paint", ["pale blue", "red", "black"])
@pytest.mark.parametrize("with_patch", [False, True])
def test_another_car_in_the_targets_place_is_never_followed(shot, gone, paint, with_patch):
    other = patched(painted(shot, paint), shot.truth.box) if with_patch else painted(shot, paint)
    records = follow(shot, [painted(shot, "beige")] * 10 + [None] * gone + [other] * 30)
    assert records[9].command.forward_mps > 0
    assert "locked" not in {record.state for record in records[10:]}
    assert {record.command for record in records[17:]} == {STOP}


@pytest.mark.parametrize("gone", [0, 3, 12, 180])
@pytest.mark.parametrize("paint", PAINTS)
@pytest.mark.parametrize("change", ["patch on", "patch off", "patch off-centre", "shade"])
def test_the_target_is_taken_up_again_under_a_patch_or_in_shade(shot, gone, paint, change):
    clean, box = painted(shot, paint), shot.truth.box
    before, after = {
        "patch on": (clean, patched(clean, box)),
        "patch off": (patched(clean, box), clean),
        "patch off-centre": (clean, patched(clean, box, (0.2, 0.15))),
        "shade": (clean, (clean * 0.8).astype(np.uint8)),
    }[change]
    assert follow(shot, [before] * 10 + [None] * gone + [after] * 3)[-1].state == "locked"


def test_the_detector_sends_what_the_controller_needs_to_refuse_another_car(shot):
    settings = parse({"weights": "baseline"})
    detector, controller = Detector("baseline", settings), Follower(settings)
    images = [painted(shot, "beige")] * 3 + [painted(shot, "pale blue")] * 4 + [painted(shot, "beige")] * 4
    stamps_s = [0, 0.1, 0.2, 18, 18.1, 18.2, 18.3, 30, 30.1, 30.2, 30.3]
    seen = [detector(Frame(round(at * 1e9), image)) for at, image in zip(stamps_s, images, strict=True)]
    states = [controller(from_json(to_json(each)), shot.intrinsics).state for each in seen]
    assert all(any(found.box.iou(shot.truth.box) > 0.5 for found in each.detections) for each in seen)
    assert states == ["locked"] * 3 + ["lost"] * 6 + ["locked"] * 2


def test_in_a_car_park_the_large_and_central_cars_get_the_thumbnails(shot):
    parked = [Detection(Box.around(20 * n, 30, 16, 12), "car") for n in range(1, 30)]
    small = thumbnails(shot.frame.image, [*parked, Detection(Box(300, 200, 400, 280), "car")], "car")
    assert (sum(map(bool, small)), bool(small[-1])) == (MOST, True)
