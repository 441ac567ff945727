import math
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Command, Intrinsics
from ad_yolo_ros.core.records import DetectRecord, ModelInfo
from ad_yolo_ros.track.controller import Follower
from ad_yolo_ros.track.gate import Gate, clamp
from ad_yolo_ros.track.ranging import range_and_bearing

CAMERA = Intrinsics(640, 480, 600, 600, 320, 240)
LEVEL = {"vehicle_kind": "car", "camera_pitch_deg": 0, "camera_height_m": 1.5}


def car_at(distance_m, right_px=0):
    """The back of a car 1.8 m wide and 1.5 m high, with wheels 1.8 m before its centre, from 1.5 m up."""
    scale = 600 / (distance_m - 1.8)
    return Box(320 + right_px - 0.9 * scale, 240, 320 + right_px + 0.9 * scale, 240 + 1.5 * scale)


def run(frames, camera=CAMERA, **given):
    controller, model = Follower(parse(LEVEL | given)), ModelInfo("w", "0", "r", "p", ("car",))
    return [
        controller(
            DetectRecord(
                stamp_ns=i * 10**8, size=(640, 480), model=model, detections=tuple(Detection(b, "Car") for b in boxes)
            ),
            camera,
        )
        for i, boxes in enumerate(frames)
    ]


@pytest.mark.parametrize("distance_m", [7, 10, 20, 40])
def test_range_follows_the_pinhole_model(distance_m):
    assert range_and_bearing(car_at(distance_m), CAMERA, parse(LEVEL)) == pytest.approx((distance_m, 0), rel=0.04)


def test_range_is_right_on_a_rendered_frame(shot):
    assert range_and_bearing(shot.truth.box, shot.intrinsics, parse({}))[0] == pytest.approx(
        shot.truth.distance_m, rel=0.1
    )


def test_a_far_target_on_the_right_means_forward_and_clockwise():
    command = run([[car_at(20, right_px=100)]] * 3)[-1].command
    assert command.forward_mps > 0 > command.yaw_rps


def test_it_coasts_without_speeding_up_and_then_stops():
    records = run([[car_at(20)]] * 10 + [[]] * 10)
    coasting = [record.command.forward_mps for record in records if record.state == "coasting"]
    assert len(coasting) == 7
    assert 0 < max(coasting) <= records[9].command.forward_mps
    assert [record.command for record in records[17:]] == [STOP] * 3


def test_without_intrinsics_it_asks_for_no_motion():
    assert {record.command for record in run([[car_at(20)]] * 5, camera=None)} == {STOP}


edges = st.one_of(st.floats(-100, 800), st.sampled_from([math.nan, math.inf, 1e12]))


@given(st.lists(st.lists(st.builds(Box, edges, edges, edges, edges), max_size=3), max_size=12))
def test_no_boxes_give_a_command_beyond_the_limits(frames):
    for record in run(frames, max_speed_mps=2, max_yaw_rate_rps=0.5):
        assert 0 <= record.command.forward_mps <= 2
        assert abs(record.command.yaw_rps) <= 0.5


@given(st.builds(Command, st.floats(), st.floats(), st.floats(), st.floats()))
def test_the_gate_clamps_any_request(command):
    forward, left, up, yaw = astuple(clamp(command, parse({"max_speed_mps": 2})))
    assert math.hypot(forward, left, up) <= 2 + 1e-9
    assert abs(yaw) <= 1


def test_the_gate_passes_only_requests_for_fresh_frames_and_times_out():
    gate, go = Gate(parse({})), Command(1.0)
    gate.saw_frame(1, now_s=10.0)
    gate.saw_frame(2, now_s=10.1)
    assert gate.request(go, 7, 10.1) is None  # never seen
    assert gate.request(go, 1, 10.1) == go
    assert gate.request(go, 1, 10.2) is None  # repeated
    assert not gate.timed_out(10.39)
    assert gate.request(go, 2, 10.41) is None  # stale
    assert gate.timed_out(10.41)


def test_a_box_cut_by_the_top_of_the_frame_is_ranged_by_where_it_meets_the_ground():
    foot_px = 240 + 600 * math.tan(math.atan(3.4 / 12) - math.radians(35))
    settings = parse({"camera_pitch_deg": 35, "camera_sway_deg": 5})
    assert range_and_bearing(Box(280, 0, 360, foot_px), CAMERA, settings)[0] == pytest.approx(12 + 1.8, rel=0.02)


def test_a_slow_answer_to_the_last_frame_does_not_put_the_stop_off():
    gate = Gate(parse({}))
    gate.saw_frame(1, now_s=10.0)
    assert gate.request(Command(1.0), 1, 10.29)
    assert gate.timed_out(10.4)


def test_a_gate_that_is_held_stops_at_once_and_refuses_what_is_on_its_way():
    gate, go = Gate(parse({})), Command(1.0)
    for stamp in (1, 2):
        gate.saw_frame(stamp, now_s=10.0)
    gate.request(go, 1, 10.0)
    gate.hold()
    assert (gate.timed_out(10.0), gate.request(go, 2, 10.0)) == (True, None)
    gate.saw_frame(3, now_s=10.1)
    assert (gate.request(go, 3, 10.1), gate.timed_out(10.1)) == (go, False)


@pytest.mark.parametrize(("aside_m", "state"), [(0, "locked"), (4.5, "lost")])
def test_a_parked_target_that_was_lost_at_speed_is_taken_up_where_it_stands_and_nowhere_else(aside_m, state):
    controller, model = Follower(parse(LEVEL | {"coast_s": 2})), ModelInfo("w", "0", "r", "p", ("car",))
    distance_m, speed_mps, boxes = 40.0, 0.0, []
    for step in range(80):
        boxes.append(car_at(distance_m, 0 if step < 22 else 600 * aside_m / distance_m))
        found = () if 22 <= step < 70 else (Detection(boxes[-1], "car"),)
        result = controller(DetectRecord(stamp_ns=step * 10**8, size=(640, 480), model=model, detections=found), CAMERA)
        speed_mps += (result.command.forward_mps - speed_mps) * 0.2
        distance_m -= speed_mps * 0.1
    assert boxes[-1].height > 2 * boxes[21].height
    assert result.state == state
