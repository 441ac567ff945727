import math

import numpy as np
import pytest

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.airsim.truth import regions
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import STOP, Command
from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.core.settings import parse
from support.dialects import Dialect
from support.tools import Simulator


def drive(bridge, command, frames):
    for _ in range(frames):
        bridge.capture_paused()
        bridge.drive(command)
        bridge.airsim.step(0.1)
    return bridge.capture_paused()


@pytest.mark.parametrize("scenario", ["drone-moving", "car-moving"])
@pytest.mark.parametrize("dialect", ["airsim", "colosseum", "cosys"])
def test_the_experiment_runs_in_each_dialect_from_an_offset_start(dialect, scenario):
    # The route lies outside the town, and the vehicle's own origin is on the road, tens of metres from the world's.
    settings = parse(
        {"scenario": scenario, "start_pose": "150,-20,90", "route": "150,-4;150,90", "target_speed_mps": 3}
    )
    with Simulator(scenario) as simulator, Dialect(simulator.address, dialect, empty_every=7) as server:
        with Bridge(server.address, settings) as bridge:
            assert math.hypot(*bridge.airsim.object_pose("Follower").position) > 20
            bridge.start_round(settings)
            first = bridge.capture_paused()
            bridge.drive(Command(forward_mps=2.0))
            bridge.airsim.step(0.1)
            last = drive(bridge, Command(forward_mps=2.0), 29)
            bridge.start_round(settings)
            again = bridge.capture_paused()
        assert server.rejected == []
    for start in (first, again):
        assert start.truth.camera_m == pytest.approx((150, -20), abs=0.05)
        assert start.truth.distance_m == pytest.approx(16, abs=0.05)
        assert start.truth.box.centre[0] == pytest.approx(320, abs=3)
        assert start.truth.in_view
    assert last.truth.camera_m == pytest.approx((150, -20 + 2 * 2.6), abs=0.6)  # 3 s at 2 m/s, less the lag
    assert last.truth.target_m == pytest.approx((150, -4 + 3 * (3 - 2 * (1 - math.exp(-1.5)))), abs=0.05)
    x1, y1, x2, y2 = map(int, first.truth.box)
    blue, green, red = first.frame.image[y1:y2, x1:x2].reshape(-1, 3).T.astype(int)
    assert np.sum(red > 2 * np.maximum(blue, green) + 20) > 10  # its tail lamps are red, so the channels are in order


@pytest.mark.parametrize("scenario", ["drone-moving", "car-moving"])
def test_a_positive_yaw_rate_turns_left_and_a_stop_stops(simulator, scenario):
    settings = parse({"scenario": scenario})
    with Bridge(simulator.address, settings) as bridge:
        bridge.start_round(settings)
        before = bridge.airsim.vehicle_pose()
        drive(bridge, Command(forward_mps=3.0, yaw_rps=0.3), 20)
        assert math.remainder(bridge.airsim.vehicle_pose().yaw - before.yaw, math.tau) == pytest.approx(-0.55, abs=0.12)
        stopped = drive(bridge, STOP, 20).truth.camera_m
        assert drive(bridge, STOP, 5).truth.camera_m == pytest.approx(stopped, abs=0.02)


def test_a_target_mostly_outside_the_frame_is_not_in_view(simulator):
    settings = parse({"scenario": "drone-static", "route": "150,0", "start_pose": "134,0,0"})
    with Bridge(simulator.address, settings) as bridge:
        bridge.start_round(settings)
        seen = []
        for east_m in (0, 5.2, 6.6, 15):  # the frame ends 5.9 m to the side
            bridge.airsim.place_object("TargetCar", Pose(150, east_m, 0, math.atan2(east_m, 16)))
            truth = bridge.capture_paused().truth
            seen.append((truth.box is not None, truth.in_view))
    assert seen == [(True, True), (True, True), (True, False), (False, False)]


def test_regions_are_exact():
    image = np.zeros((6, 8, 3), np.uint8)
    image[1:3, 2:8] = image[5, 0] = (1, 2, 3)
    assert sorted(regions(image).values(), key=lambda found: found[1]) == [((0, 1, 8, 6), 13), ((0, 0, 8, 6), 35)]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"target_object": "TargetKar"}, "candidates: TargetCar, .*Car_1"),
        ({"vehicle_name": "Drone9"}, "it has: Follower"),
        ({"camera_name": "belly"}, "belly"),
        ({}, "needs a route"),
        ({"scenario": "car-moving", "route": "0,0;9,9"}, "is 'Follower' a car"),
    ],
)
def test_a_wrong_name_is_explained(simulator, given, words):
    settings = parse(given)
    with (
        Dialect(simulator.address) as server,
        pytest.raises(UserError, match=words),
        Bridge(server.address, settings) as bridge,
    ):
        bridge.start_round(settings)
