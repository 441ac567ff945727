"""Each CameraInfo here describes one camera: 320×240 pixels, a focal length of 400, and the axis in the middle."""

from dataclasses import astuple
from types import SimpleNamespace

import pytest

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.messages import intrinsics_for

TRUE = (400, 160, 120)


def info(size=(320, 240), k=TRUE, p=TRUE, roi=(0, 0, 0, 0), binning=0):
    return SimpleNamespace(
        width=size[0],
        height=size[1],
        k=[k[0], 0, k[1], 0, k[0], k[2], 0, 0, 1],
        p=[p[0], 0, p[1], 0, 0, p[0], p[2], 0, 0, 0, 1, 0],
        roi=SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))),
        binning_x=binning,
        binning_y=binning,
    )


@pytest.mark.parametrize(
    ("topic", "message"),
    [
        ("/direct/image_raw", info(p=(300, 150, 110))),
        ("/cam/image_rect_color/compressed", info(k=(520, 168, 112))),
        ("/cam/image_raw", info(k=(0, 0, 0))),
        ("/cam/image_rect", info(p=(0, 0, 0))),
        ("/cam/image_raw", info((640, 480), (400, 320, 240), roi=(160, 120, 320, 240))),
        ("/cam/image_raw", info((640, 480), (800, 320, 240), binning=2)),
        ("/cam/image_raw", info((1280, 720), (800, 640, 360), roi=(320, 120, 640, 480), binning=2)),
        ("/cam/scaled", info((640, 480), (800, 320, 240))),
    ],
)
def test_p_the_roi_and_binning_are_honoured(topic, message):
    assert astuple(intrinsics_for(message, (320, 240), topic)) == (320, 240, 400, 400, 160, 120)


def test_an_roi_in_a_corner_moves_the_axis():
    camera = intrinsics_for(info((640, 480), (400, 320, 240), roi=(0, 240, 320, 240)), (320, 240), "/cam")
    assert (camera.cx, camera.cy) == (320, 0)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (info(k=(800, 320, 240)), "principal point"),
        (info(k=(200, 80, 60)), "principal point"),
        (info((640, 360), (400, 320, 180)), "640×360"),
        (info(roi=(100, 0, 320, 240)), "ROI"),
    ],
)
def test_a_calibration_for_another_image_is_refused(message, words):
    with pytest.raises(UserError, match=f"320×240 image.*{words}"):
        intrinsics_for(message, (320, 240), "/cam")


def test_zeros_are_no_calibration():
    assert intrinsics_for(info(k=(0, 0, 0), p=(0, 0, 0)), (320, 240), "/cam") is None
