import contextlib
import math
import re
import time
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from ad_yolo_ros.airsim import client, structs
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.airsim.segments import Painter
from ad_yolo_ros.airsim.target import check_target
from ad_yolo_ros.airsim.truth import regions
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import STOP, Command
from ad_yolo_ros.core.pose import Pose
from support.dialects import Dialect
from support.tools import Simulator, ad_yolo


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


ROUTE = {"start_pose": "150,-20,90", "route": "150,-4;150,90"}


class SocketElsewhere(Dialect):
    """A camera whose socket faces straight down, as AirSim's bottom_center does."""

    def read(self, value, layout):
        value = super().read(value, layout)
        if self.requests[-1][0] == "simSetCameraPose" and isinstance(value, dict) and "position" in value:
            return structs.pose(Pose(-1, 0.5, 0.2, 0.3, -math.pi / 2).carrying(structs.read_pose(value)))
        return value


@pytest.mark.parametrize(
    ("scenario", "stand_in"), [("car-moving", Dialect), ("drone-moving", Dialect), ("drone-moving", SocketElsewhere)]
)
def test_the_camera_is_where_the_settings_say_wherever_its_socket_is(scenario, stand_in):
    settings = parse({"scenario": scenario} | ROUTE)
    with Simulator(scenario) as simulator, stand_in(simulator.address) as server:
        with Bridge(server.address, settings) as bridge:
            bridge.start_round(settings)
            camera = bridge.airsim.pictures(structs.SCENE)[0].camera
            assert bridge.capture_paused().truth.camera_m == pytest.approx((150, -20), abs=0.01)
        assert -camera.z == pytest.approx(settings.camera_height_m, abs=0.01)
        assert np.degrees([camera.yaw, -camera.pitch, camera.roll]) == pytest.approx(
            [90, settings.camera_pitch_deg, 0], abs=0.1
        )


def test_a_car_s_socket_and_clock_are_airsim_s_and_a_slow_frame_does_not_speed_up_the_target():
    settings = parse({"scenario": "car-moving", "target_speed_mps": 5} | ROUTE)
    with Simulator("car-moving") as simulator, Bridge(simulator.address, settings) as bridge:
        bridge.start_round(settings)
        airsim, shots, own_stamps = bridge.airsim, [], []
        for _ in range(4):
            shots.append(bridge.capture_paused())
            own_stamps.append(airsim.pictures(structs.SCENE)[0].stamp_ns)
            time.sleep(0.3)
            airsim.step(0.1)
        airsim.mount_camera(Pose())
        socket = airsim.camera_pose().position - airsim.vehicle_pose().position
    assert socket == pytest.approx((0, 2, -1), abs=0.01)  # the car faces east
    assert np.diff(own_stamps).min() > 0.3e9
    assert np.diff([shot.frame.stamp_ns for shot in shots]).tolist() == [100_000_000] * 3
    assert shots[-1].truth.target_m[1] == pytest.approx(-4 + 5 * (0.3 - 2 * (1 - math.exp(-0.15))), abs=1e-3)


def test_a_target_that_cannot_move_is_refused_unless_it_need_not(simulator):
    with Dialect(simulator.address, immovable=["TargetCar"]) as server, Bridge(server.address, parse({})) as bridge:
        bridge.set_scene(parse({"scenario": "drone-static"}))
        parked = bridge.target_pose()
        for given in (
            {"route": f"{parked.x},{parked.y};150,90"},
            {"scenario": "drone-static", "route": "150,0"},
            {"target_object": "Building_1", "target": "building"} | ROUTE,
        ):
            with pytest.raises(UserError, match="Movable"):
                bridge.set_scene(parse(given))
        bridge.set_scene(parse({"scenario": "drone-static", "route": f"{parked.x},{parked.y}"}))


def test_a_target_that_stops_following_its_route_ends_the_round(simulator):
    settings = parse(ROUTE)
    with Dialect(simulator.address) as server, Bridge(server.address, settings) as bridge:
        bridge.start_round(settings)
        server.immovable = ["TargetCar"]
        with pytest.raises(UserError, match="does not go where the route puts it"):
            drive(bridge, STOP, 20)


@pytest.mark.parametrize("dialect", ["cosys", "cosys-unindexed"])
def test_cosys_gives_the_same_truth_and_repaints_the_world_once(simulator, dialect):
    settings, truths = parse({"scenario": "drone-static"}), []
    with Dialect(simulator.address) as plain, Dialect(simulator.address, dialect) as cosys:
        for server in (plain, cosys):
            with Bridge(server.address, settings) as bridge:
                bridge.set_scene(settings)
                bridge.mount_camera(5, rise_m=3)
                truths.append(bridge.capture_paused().truth)
    assert {other.label for other in truths[0].others} >= {"car", "truck"}
    assert truths[0].box
    assert (truths[1].box, truths[1].others) == (truths[0].box, truths[0].others)
    assert {count for name, count in Counter(cosys.repainted).items() if name != "TargetCar"} == {1, 2}


@pytest.mark.parametrize(
    ("name", "meshes"),
    [
        ("Car", ["SM_0_Car", "SM_0_Car_3"]),
        ("Car", ["SM_0_Car_7", "SM_0_Car_3_812"]),
        ("Car_3", ["SM_0_Car_3", "SM_0_Car"]),
        ("Car_3", ["SM_0_Car_3_812", "SM_0_Car_3"]),
    ],
)
def test_a_cosys_actor_is_not_taken_for_its_namesake(name, meshes):
    """The first mesh is the actor's own."""
    painted = []

    def set_segment(pattern, _):
        painted.extend(filter(re.compile(pattern).fullmatch, meshes))
        return bool(painted)

    Painter(SimpleNamespace(dialect=client.Dialect.COSYS, set_segment=set_segment), ["Car", "Car_3"]).paint(name, 1)
    assert painted == meshes[:1]


def test_a_second_run_works_however_the_first_left_the_camera_and_with_the_target_under_a_roof(simulator):
    settings = parse({"scenario": "drone-static", "route": "150,0", "start_pose": "134,0,0"})
    with Dialect(simulator.address) as server:
        for _ in range(2):
            with Bridge(server.address, settings) as bridge:
                bridge.start_round(settings)
                assert bridge.capture_paused().truth.in_view
                bridge.airsim.mount_camera(Pose(z=50, pitch=-1.4))
    with Roofed(simulator.address) as server, Bridge(server.address, settings) as bridge:
        bridge.start_round(settings)
        assert bridge.capture_paused().truth.in_view


class Roofed(Dialect):
    def image(self, image):
        camera = structs.read_pose({"position": image["camera_position"], "orientation": image["camera_orientation"]})
        return image | {"image_data_uint8": bytes(len(image["image_data_uint8"]))} if camera.z < -5 else image


class FourChannels(Dialect):
    def image(self, image):
        bgr = np.frombuffer(image["image_data_uint8"], np.uint8).reshape(-1, 3)
        return image | {"image_data_uint8": np.pad(bgr[:, ::-1], ((0, 0), (0, 1)), constant_values=255).tobytes()}


def test_four_channels_are_rgba(simulator):
    plain = client.AirSim(simulator.address)
    plain.pause(True)
    with FourChannels(simulator.address) as server:
        other = client.AirSim(server.address)
        assert np.array_equal(other.pictures(structs.SCENE)[0].image, plain.pictures(structs.SCENE)[0].image)
    for airsim in (plain, other):
        airsim.rpc.close()


@pytest.mark.parametrize(
    ("target", "given", "fits"),
    [
        *((target, {}, True) for target in ("car", "Car", "car,truck", "vehicle")),
        *((target, {}, False) for target in ("person", "truck", "truck,bus", "dog")),
        ("automobile", {"labels": "automobile=TargetCar"}, True),
        ("person", {"target_object": "Person_3"}, True),
        ("vehicle", {"target_object": "Person_3"}, False),
        ("car", {"target_object": "Truck_1", "labels": ""}, False),
        ("car", {"target_object": "Tree_1"}, False),
        ("person", {"source": "airsim://127.0.0.1", "target_object": "SUV_12"}, False),
        ("bus", {"source": "airsim://127.0.0.1", "target_object": "Bus_1"}, True),
        ("car", {"source": "airsim://127.0.0.1", "target_object": "Van2", "labels": "vehicle=van.*"}, True),
        ("person", {"source": "airsim://127.0.0.1", "target_object": "BP_Walker_2"}, True),
        ("person", {"source": "/camera/image"}, True),
    ],
)
def test_the_class_to_follow_must_be_what_the_target_is(target, given, fits):
    settings = parse(given | {"target": target})
    with contextlib.nullcontext() if fits else pytest.raises(UserError, match="does not fit target_object"):
        check_target(settings)


def test_a_campaign_does_not_score_a_person_against_the_car(tmp_path):
    done = ad_yolo("campaign", "--target", "person", "--rounds", 1, "--workers", 1, "--out", tmp_path, check=False)
    assert done.returncode
    assert "target 'person' does not fit target_object 'TargetCar', which is a car" in done.stderr.splitlines()[-1]
    assert not list(tmp_path.rglob("frames.csv"))
