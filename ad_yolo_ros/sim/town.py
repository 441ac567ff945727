"""Lays out a town from a seed: what stands where, and how the traffic moves."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ad_yolo_ros.airsim.target import BUILTIN_TARGET
from ad_yolo_ros.config.source import SCENARIOS, Scenario
from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.sim import props, textures
from ad_yolo_ros.sim.cars import car
from ad_yolo_ros.sim.mesh import Mesh, texture
from ad_yolo_ros.sim.road import HALF_WIDTH_M, KERB_M, Road

TARGET = BUILTIN_TARGET
STATIC = ("Building", "Clutter", "Lamp", "Tree")
"""Not Movable, as Unreal would say."""
Motion = Callable[[float], Pose]


@dataclass
class Thing:
    """`motion` gives the pose at a time; a thing without one stands still."""

    name: str
    node: Any
    size_m: tuple[float, float, float]
    pose: Pose
    motion: Motion | None = None
    drives: bool = False


class Town:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._rng = rng = np.random.default_rng([seed, SCENARIOS.index(scenario)])
        self.heat_seed = [seed, SCENARIOS.index(scenario), 1]
        self._counts: Counter[str] = Counter()
        self.road = Road(rng, divided=scenario == "car-moving")  # a drone passes over the traffic
        self.things: dict[str, Thing] = {}
        self.sun_azimuth, self.sun_elevation = rng.uniform(0, 2 * math.pi), rng.uniform(0.5, 1.3)
        warmth = rng.uniform(-0.03, 0.12)
        self.sun = rng.uniform(0.25, 0.75) * np.array([1 + warmth, 1, 1 - warmth])
        self.ambient = rng.uniform(0.45, 0.68) * np.array([1 - warmth / 3, 1, 1 + warmth / 2])
        self.sky = self._sky()
        self.ground, self.tarmac = self._ground(), self._tarmac()
        start_m = -rng.uniform(2, 12)
        self.spawn = self.road.pose(start_m - 18, self.road.lanes.target_m)
        self._add_target(scenario, start_m)
        self._add_traffic(start_m)
        self._add_roadside()

    def _add(self, kind: str, prop: props.Prop, where: Pose | Motion) -> None:
        self._counts[kind] += 1
        name = kind if kind == TARGET else f"{kind}_{self._counts[kind]}"
        self.things[name] = (
            Thing(name, *prop, where) if isinstance(where, Pose) else Thing(name, *prop, where(0), where, True)
        )

    def _add_target(self, scenario: Scenario, start_m: float) -> None:
        rng, road = self._rng, self.road
        if scenario == "drone-static":
            parked = replace(road.pose(start_m, road.lanes.target_m), yaw=rng.uniform(-math.pi, math.pi))
            self._add(TARGET, car(rng), parked)
            return
        cruise, surge, pace, weave = rng.uniform((3, 0.3, 0.25, 0), (5, 0.9, 0.5, 0.35))

        def drive(time_s: float) -> Pose:
            # It pulls away from rest, then speeds up and slows down about its cruising speed.
            along_m = cruise * (time_s - 2 * (1 - math.exp(-time_s / 2))) + surge / pace * (1 - math.cos(pace * time_s))
            return road.pose(start_m + along_m, road.lanes.target_m + weave * math.sin(along_m / 9))

        self._add(TARGET, car(rng), drive)

    def _add_traffic(self, start_m: float) -> None:
        rng, lanes = self._rng, self.road.lanes
        for lane_m in lanes.traffic_m:
            speed = math.copysign(rng.uniform(2, 8), lane_m * lanes.target_m)
            # Nothing starts beside the target, so it is the car nearest the image centre.
            along_m = start_m + rng.uniform(12, 25)
            while along_m < start_m + self.road.length_m - 16:
                kind, prop = ("Truck", props.truck(rng)) if rng.random() < 0.22 else ("Car", car(rng))
                self._add(kind, prop, self._cruise(along_m, lane_m, speed))
                along_m += rng.uniform(22, 70)
        for along_m in rng.uniform(0, self.road.length_m, 22):
            walk = self._cruise(along_m, rng.choice([-1, 1]) * rng.uniform(8.5, 10), rng.uniform(-1.5, 1.5))
            self._add("Person", props.person(rng), walk)

    def _cruise(self, start_m: float, right_m: float, speed_mps: float) -> Motion:
        road = self.road  # a closure over `self` would keep each old town in memory until a full collection

        def motion(time_s: float) -> Pose:
            pose = road.pose(start_m + speed_mps * time_s, right_m)
            return pose if speed_mps > 0 else replace(pose, yaw=pose.yaw + math.pi)

        return motion

    def _add_roadside(self) -> None:
        rng = self._rng
        leaves = texture(textures.rough(rng, textures.near(rng, ((0.22, 0.38, 0.14), (0.45, 0.42, 0.14))), 0.35, 64))
        for way in (-1, 1):
            for along_m in np.arange(0, self.road.length_m - 6, 7.5):
                pose, pick = self.road.pose(along_m, way * rng.uniform(11.5, 13)), rng.random()
                askew = replace(pose, yaw=pose.yaw + rng.choice([0, math.pi, rng.uniform(0, 2 * math.pi)]))
                if pick < 0.16:
                    self._add("Car", car(rng), askew)
                elif pick < 0.56:
                    self._add("Clutter", props.clutter(rng, leaves), askew)
                elif pick < 0.8:
                    self._add("Tree", props.tree(rng, leaves), pose)
                elif pick < 0.92:
                    self._add("Lamp", props.lamp(rng), self.road.pose(along_m, way * (KERB_M + 0.4)))
            density = rng.uniform(0.5, 0.95)
            for along_m in np.arange(0, self.road.length_m - 10, 15):
                pose = self.road.pose(along_m, way * rng.uniform(20, 24))
                if rng.random() < density and self.road.clearance_m(pose) > 19:
                    self._add("Building", props.building(rng), pose)

    def _ground(self) -> Any:
        x, y = np.meshgrid(*[np.linspace(-330, 330, 23)] * 2)
        skin = textures.rough(self._rng, textures.near(self._rng, textures.GROUNDS), 0.16, 256)
        return Mesh().sheet(np.stack([x, y, 0 * x], axis=-1), uv=np.stack([x, y], axis=-1) / 15).node(texture(skin))

    def _tarmac(self) -> Any:
        along = np.linspace(0, self.road.length_m, round(self.road.length_m / 3))
        across = np.linspace(-HALF_WIDTH_M, HALF_WIDTH_M, 5)
        points = [[(pose.y, pose.x, 0) for pose in (self.road.pose(a, r) for r in across)] for a in along]
        tiles = round(self.road.length_m / 10)
        uv = np.stack(np.meshgrid(np.linspace(0.002, 0.998, 5), np.linspace(0, tiles, len(along))), axis=-1)
        skin = textures.road(self._rng, HALF_WIDTH_M, KERB_M, self.road.lanes.dashed_m, self.road.lanes.solid_m)
        return Mesh().sheet(points, uv=uv).node(texture(skin))

    def _sky(self) -> Any:
        angle, height = np.meshgrid(np.linspace(2 * np.pi, 0, 25), [-3.0, 200.0])
        points = np.stack([300 * np.cos(angle), 300 * np.sin(angle), height], axis=-1)
        uv = np.stack([angle * 2 / np.pi, np.where(height > 0, 0.99, 0.01)], axis=-1)
        return Mesh().sheet(points, uv=uv).node(texture(textures.sky(self._rng)))
