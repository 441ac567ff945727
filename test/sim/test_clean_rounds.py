"""Rounds with the real world, pilots and controller, on boxes from the truth in place of a detector's.

`AD_YOLO_TEST_SEEDS=100:130` checks other seeds, at under a second a round.
"""

import asyncio
import itertools
import math
import os
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from ad_yolo_ros.airsim import client, structs
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.airsim.truth import TruthReader
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Intrinsics
from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.core.records import DetectRecord
from ad_yolo_ros.sim.api import Api
from ad_yolo_ros.sim.town import TARGET
from ad_yolo_ros.sim.world import World
from ad_yolo_ros.track.controller import Follower
from ad_yolo_ros.track.gate import clamp

WIDTH, HEIGHT = 640, 480
MARGIN_PX = 0.05 * HEIGHT
SEEDS = range(*map(int, os.environ.get("AD_YOLO_TEST_SEEDS", "0:3").split(":")))


def blind_world(scenario, seed):
    return World(Mock(width=WIDTH, height=HEIGHT, fov_deg=parse({}).fov_deg), scenario, seed)


@pytest.fixture
def start_round(monkeypatch):
    def start(settings):
        world = blind_world(settings.scenario, settings.seed)
        api = Api(world)

        def call(name, *arguments, **_):
            return getattr(api, name)(*arguments)

        monkeypatch.setattr(client, "Rpc", lambda _: SimpleNamespace(call=call, send=call))
        monkeypatch.setattr(TruthReader, "label_scene", Mock())
        bridge = Bridge(("", 0), settings)
        bridge.start_round(settings)
        return world, api, bridge

    return start


def projected(thing, camera, lens):
    """The box of a body up to the belt line, with a shorter cabin on it."""
    width, length, height = thing.size_m
    body = itertools.product((-length / 2, length / 2), (-width / 2, width / 2), (-0.25, -0.66 * height))
    wheels = itertools.product((-0.3 * length, 0.3 * length), (-width / 2, width / 2), [0])
    roof = itertools.product((-0.3 * length, 0.1 * length), (-0.35 * width, 0.35 * width), [-height])
    points = np.array([*body, *wheels, *roof]) @ thing.pose.rotation.T + thing.pose.position
    ahead, right, down = ((points - camera.position) @ camera.rotation).T
    x, y = lens.cx + lens.fx * right / ahead, lens.cy + lens.fy * down / ahead
    return Box(*map(float, (x.min(), y.min(), x.max(), y.max())))


def detected(box, stamp_ns):
    return DetectRecord(stamp_ns=stamp_ns, size=(WIDTH, HEIGHT), model=None, detections=(Detection(box, "car"),))


async def follow(start_round, settings):
    """For each frame: the target's box, the follower's distance from the nearest lane of traffic, and what it hit."""
    world, api, bridge = start_round(settings)
    controller, lens = Follower(settings), Intrinsics.from_fov(WIDTH, HEIGHT, settings.fov_deg)
    road, rng, command, frames = world._town.road, np.random.default_rng(settings.seed), STOP, []
    lanes = np.array(
        [road.pose(along, lane).position for lane in road.lanes.traffic_m for along in np.arange(-50, 150, 0.5)]
    )
    for _ in range(round(settings.duration_s * settings.rate_hz)):
        box = projected(world.things[TARGET], world.camera, lens)
        room_m = np.linalg.norm((lanes - world.vehicle.pose.position)[:, :2], axis=1).min()
        frames.append((box, room_m, api.simGetCollisionInfo("")["object_name"]))
        seen = detected(Box(*(box + rng.normal(0, 0.02 * box.height, 4)).tolist()), world.now_ns)
        bridge._pilot.sense()
        bridge.drive(command)
        command = clamp(controller(seen, lens).command, settings)
        bridge.airsim.step(1 / settings.rate_hz)
    return zip(*frames, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_clean_round_hits_nothing_and_keeps_the_target_well_inside_the_picture(start_round, scenario, seed):
    boxes, room_m, hit = asyncio.run(follow(start_round, parse({"scenario": scenario, "seed": seed})))
    assert set(hit) == {""}
    if scenario == "car-moving":  # whenever the traffic comes by
        assert min(room_m) > (1.8 + 2.3) / 2 + 0.3  # half a car, half a lorry, and room to spare
    x1, y1, x2, y2 = np.transpose(boxes)
    assert np.min([x1, y1, WIDTH - x2, HEIGHT - y2]) > MARGIN_PX


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_rendered_target_is_well_inside_the_picture_from_the_first_frame(simulator, scenario):
    """The follower starts from rest and closes in, which tilts its camera the most."""
    settings = parse({"scenario": scenario})
    controller = Follower(settings)
    with Bridge(simulator.address, settings) as bridge:
        bridge.start_round(settings)
        for _ in range(60):
            shot = bridge.capture_paused()
            box = shot.truth.box
            assert min(box.x1, box.y1, WIDTH - box.x2, HEIGHT - box.y2) > MARGIN_PX
            bridge.drive(controller(detected(box, shot.frame.stamp_ns), shot.intrinsics).command)
            bridge.airsim.step(0.1)
    assert shot.truth.distance_m == pytest.approx(settings.distance_m, abs=1.5)


@pytest.mark.parametrize(
    ("ahead_m", "right_m", "turn_deg", "hits"),
    [(4.0, 0, 0, True), (4.7, 0, 0, False), (-4, 1.6, 0, True), (0, 2, 0, False), (0, 2.9, 90, True),
     (3.3, 0, 90, False), (3.5, 2.3, -45, False), (3.5, 2.3, 45, True)],
)  # fmt: skip
def test_a_car_collides_with_its_whole_body(ahead_m, right_m, turn_deg, hits):
    world = blind_world("car-moving", 0)
    api, own = Api(world), Pose(500, 500, yaw=1.0)
    world.things[TARGET].size_m = 1.8, 4.4, 1.5
    world.vehicle.place(own)
    other = replace(own.carrying(Pose(ahead_m, right_m)), yaw=own.yaw + math.radians(turn_deg))
    api.simSetObjectPose(TARGET, structs.pose(other), True)
    api.simContinueForTime(0.01)
    assert api.simGetCollisionInfo("")["has_collided"] == hits
