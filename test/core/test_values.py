import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.core.boxes import Box, Detection, first_target
from ad_yolo_ros.core.frames import Stamper, Truth
from ad_yolo_ros.core.pose import Pose


def test_iou_of_two_squares_that_share_a_quarter():
    assert Box(0, 0, 2, 2).iou(Box(1, 1, 3, 3)) == pytest.approx(1 / 7)
    assert Box(0, 0, 1, 1).iou(Box(5, 5, 6, 6)) == 0


def test_the_first_target_is_the_central_box_unless_one_is_named():
    corner, middle = Box(0, 0, 20, 20), Box(40, 40, 70, 70)
    assert first_target([corner, middle], (100, 100)) == middle
    assert first_target([corner, middle], (100, 100), Box(2, 2, 21, 21)) == corner
    assert first_target([middle], (100, 100), Box(2, 2, 21, 21)) is None


@pytest.mark.parametrize(("side", "visible", "in_view"), [(12, 0.5, True), (11, 1, False), (50, 0.49, False)])
def test_in_view_needs_twelve_pixels_and_half_of_the_target(side, visible, in_view):
    assert Truth(Box(0, 0, 80, side), visible).in_view is in_view


@given(st.lists(st.integers(0, 1000)))
def test_stamps_strictly_increase_and_good_ones_are_kept(own):
    stamps = list(map(Stamper(10), own))
    assert all(a < b for a, b in itertools.pairwise(stamps))
    assert list(map(Stamper(10), sorted(set(own)))) == sorted(set(own))


def test_a_mount_ahead_of_a_body_that_faces_east_lies_to_the_east():
    camera = Pose(1, 2, -3, yaw=math.pi / 2).carrying(Pose(x=2, pitch=-0.3))
    assert (camera.x, camera.y, camera.z, camera.yaw, camera.pitch) == pytest.approx((1, 4, -3, math.pi / 2, -0.3))


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_angles_survive_a_quaternion(yaw, pitch, roll):
    back = Pose.from_quaternion((0, 0, 0), *Pose(0, 0, 0, yaw, pitch, roll).quaternion)
    assert (back.yaw, back.pitch, back.roll) == pytest.approx((yaw, pitch, roll), abs=1e-6)


@pytest.mark.parametrize(
    ("target", "labels"),
    [
        ("car", {"Car"}),
        ("CAR, truck", {"Car", "truck"}),
        ("[bus;'person']", {"bus", "person"}),
        ("Vehicle", {"Car", "van", "truck", "bus", "vehicle"}),
    ],
)
def test_a_target_is_one_class_or_several(target, labels):
    known = ("Car", "van", "truck", "bus", "vehicle", "person", "patch", "cart")
    assert {label for label in known if Detection(Box(0, 0, 1, 1), label).is_a(target)} == labels
