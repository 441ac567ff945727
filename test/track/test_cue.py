"""The patch class as a sign of the target."""

import pytest

from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Intrinsics
from ad_yolo_ros.core.records import DetectRecord, ModelInfo
from ad_yolo_ros.track.controller import Follower


def car(x):
    return Detection(Box.around(x, 240, 100, 70), "car")


def patch(x):
    return Detection(patch_box(car(x).box, 0.3), "patch")


def follow(frames, given=(("patch_cue", True),)):
    controller, model = Follower(parse(dict(given))), ModelInfo("w", "0", "r", "p", ("car", "patch"))
    seen = (DetectRecord(stamp_ns=i * 10**8, size=(640, 480), model=model, detections=f) for i, f in enumerate(frames))
    return [controller(each, Intrinsics.from_fov(640, 480, 40)) for each in seen]


HIDDEN = [(car(320),)] * 5 + [(patch(320 + 3 * i),) for i in range(70)]


def test_it_follows_a_patch_on_the_hidden_target_for_five_seconds_and_then_stops():
    records = follow(HIDDEN)
    assert [record.state for record in records] == ["locked"] * 5 + ["cued"] * 50 + ["coasting"] * 7 + ["lost"] * 13
    assert records[54].box == pytest.approx(car(320 + 3 * 49).box, abs=1)
    assert records[-1].command == STOP


def test_by_default_a_patch_steers_nothing():
    assert [record.state for record in follow(HIDDEN, {})][5:13] == ["coasting"] * 7 + ["lost"]


@pytest.mark.parametrize(
    "after",
    [(patch(450),), (Detection(Box.around(320, 240, 6, 6), "patch"),), (Detection(car(320).box, "patch"),)],
    ids=["elsewhere", "too small", "too large"],
)
def test_another_patch_is_no_sign_of_it(after):
    assert "cued" not in {record.state for record in follow([(car(320),)] * 5 + [after] * 10)}


def test_a_patch_on_a_car_that_passes_in_front_is_no_sign_of_it():
    other = [(Detection(Box.around(x, 250, 220, 150), "car"), patch(x)) for x in range(560, 100, -20)]
    frames = [(car(320),)] + [(*each, *([car(320)] * (i < 9))) for i, each in enumerate(other)]
    assert "cued" not in {record.state for record in follow(frames)}


def test_a_patch_that_slides_off_does_not_take_the_lock_with_it():
    """The detector finds the car again once a third of the patch is off it."""
    frames = [(car(320),)] * 5 + [(patch(320 + 2 * i), *([car(320)] * (i > 20))) for i in range(120)]
    records = follow(frames)
    assert {(record.state, record.box) for record in records[26:]} == {("locked", car(320).box)}
