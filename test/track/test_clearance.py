"""What must be known before a vehicle is driven, and that it then stops short of its target."""

import itertools
import math
import shutil
from collections import deque

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import STOP, Intrinsics
from ad_yolo_ros.core.records import DetectRecord, ModelInfo
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.runner.consent import check_consent
from ad_yolo_ros.track.clearance import check_distance, check_geometry
from ad_yolo_ros.track.controller import Follower
from ad_yolo_ros.track.gate import clamp
from support.tools import ROOT, ad_yolo

ROBOT = {"source": "/cam/image_raw", "drive": True}
MOUNTED = ROBOT | {"camera_height_m": 1, "camera_pitch_deg": 0}
THINGS = {"car": (4.6, 1.8, 1.45), "person": (0.35, 0.55, 1.65), "truck": (7, 2.4, 2.8), "bus": (12, 2.5, 3.2)}
"""Length, width and height as they really are, which the follower is not told."""


def box_of(size, ahead_m, settings, camera):
    """The part in the picture of a block whose centre is straight ahead."""
    corners = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * size + (ahead_m, 0, 0)
    ahead, right, below = corners[:, 0], corners[:, 1], settings.camera_height_m - corners[:, 2]
    pitch = math.radians(settings.camera_pitch_deg)
    depth = np.maximum(ahead * math.cos(pitch) + below * math.sin(pitch), 0.01)
    x = camera.cx + camera.fx * right / depth
    y = camera.cy + camera.fy * (below * math.cos(pitch) - ahead * math.sin(pitch)) / depth
    box = Box(x.min(), y.min(), x.max(), y.max()).intersection(Box(0, 0, 640, 480))
    return box if min(box.width, box.height) >= 4 else None


def least_gap_m(settings, fov_deg=60, start_m=40, late_frames=1, blind_within_m=0):
    """Between the camera and a parked target, on a vehicle that answers in 0.3 s and brakes at 4.5 m/s²."""
    size, camera = THINGS[settings.target], Intrinsics.from_fov(640, 480, fov_deg)
    controller, model = Follower(settings), ModelInfo("w", "0", "r", "p", (settings.target,))
    gap_m = least_m = start_m
    speed_mps, on_their_way = 0.0, deque([STOP] * late_frames)
    for number in range(200):
        box = box_of(size, gap_m + size[0] / 2, settings, camera) if gap_m > blind_within_m else None
        found = (Detection(box, settings.target),) if box else ()
        seen = DetectRecord(stamp_ns=number * 10**8, size=(640, 480), model=model, detections=found)
        on_their_way.append(clamp(controller(seen, camera).command, settings))
        speed_mps += np.clip((on_their_way.popleft().forward_mps - speed_mps) / 3, -0.45, 0.45)
        gap_m -= 0.1 * speed_mps
        least_m = min(least_m, gap_m)
    return least_m


SETTINGS = st.fixed_dictionaries(
    {
        "target": st.sampled_from(list(THINGS)),
        "vehicle_kind": st.sampled_from(["car", "multirotor"]),
        "distance_m": st.floats(0.1, 12),
        "max_speed_mps": st.floats(0.5, 40),
        "max_accel_mps2": st.floats(0.5, 20),
        "coast_s": st.floats(0, 5),
        "camera_height_m": st.floats(0.2, 5),
        "camera_pitch_deg": st.floats(-5, 25),
        "camera_sway_deg": st.floats(0.1, 10),
    }
)


@given(SETTINGS, st.floats(30, 110), st.floats(3, 60), st.integers(1, 3), st.sampled_from([0, 0, 6]))
@example({"target": "car", "distance_m": 4, "max_speed_mps": 8, "camera_height_m": 1.4}, 40, 30, 1, 0)
@example({"target": "person", "distance_m": 1.5, "max_speed_mps": 8, "camera_height_m": 0.5}, 60, 20, 3, 0)
def test_no_accepted_settings_reach_a_parked_target(values, fov_deg, start_m, late_frames, blind_within_m):
    settings = parse(MOUNTED | values)
    try:
        check_distance(settings)
    except UserError:
        assume(False)
    assert least_gap_m(settings, fov_deg, start_m, late_frames, blind_within_m) > 0.2


@pytest.mark.parametrize(("target", "distance_m"), [("car", 6), ("person", 4), ("truck", 10), ("bus", 12)])
def test_each_known_class_is_approached_to_about_the_distance(target, distance_m):
    settings = parse(MOUNTED | {"target": target, "distance_m": distance_m, "max_speed_mps": 2})
    assert least_gap_m(settings, start_m=15) + THINGS[target][0] / 2 == pytest.approx(distance_m, rel=0.25)


def test_several_classes_have_the_size_of_the_lowest_and_a_given_size_stands():
    assert parse({"target": "bus,Person"}).target_height_m == 1.7
    assert parse({"target": "vehicle"}).target_height_m == 1.5
    assert parse({"target": "person", "target_height_m": 1.1}).target_height_m == 1.1


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (ROBOT, "add camera_height_m:=… camera_pitch_deg:=…$"),
        (ROBOT | {"vehicle_kind": "car", "camera_height_m": 1}, "add camera_pitch_deg:=…$"),
        (MOUNTED | {"target": "car,dog", "target_height_m": 0.5}, "add target_length_m:=… target_width_m:=…$"),
        ({"source": "airsim://127.0.0.1", "target": "boat"}, "'boat' is not known"),
    ],
)
def test_what_range_rests_on_is_asked_for_only_to_drive(values, words):
    with pytest.raises(UserError, match=words):
        check_geometry(parse(values))
    check_geometry(parse(values | {"drive": False}))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run distance_m:=2", "set it to 4 or more"),
        ("campaign --distance-m 2", "set it to 4 or more"),
        ("run source:=/cam/image_raw drive:=true drive_on_sim_weights:=true", "camera_height_m"),
    ],
)
def test_the_commands_refuse_in_one_line(ros, tmp_path, arguments, words):
    done = ad_yolo(*arguments.split(), check=False, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode
    assert words in line


def test_a_shipped_model_drives_a_robot_only_by_choice_under_any_name(tmp_path):
    """This one was trained on real pictures."""
    shutil.copy(ROOT / "models/hit-uav-baseline/model.onnx", tmp_path / "copy.onnx")
    ad_yolo("export", "--weights", tmp_path / "copy.onnx", "--out", tmp_path / "export.onnx")
    for weights in ("hit-uav-baseline", str(tmp_path / "copy.onnx"), str(tmp_path / "export.onnx")):
        with pytest.raises(UserError, match=r"shipped model hit-uav-baseline.*drive_on_sim_weights:=true"):
            check_consent(read_model(weights), parse(MOUNTED))
        check_consent(read_model(weights), parse(MOUNTED | {"drive_on_sim_weights": True}))
