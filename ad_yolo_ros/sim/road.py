"""The ring road: straights joined by bends, different for each seed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ad_yolo_ros.core.pose import Floats, Polyline, Pose

KERB_M = 8.0
HALF_WIDTH_M = 10.5


@dataclass(frozen=True)
class Lanes:
    """In metres to the right of the middle of the road. Traffic on the target's side goes its way."""

    target_m: float
    traffic_m: tuple[float, ...]
    dashed_m: tuple[float, ...]
    solid_m: tuple[float, ...]

    def mirrored(self) -> Lanes:
        rows = (tuple(-each for each in row) for row in (self.traffic_m, self.dashed_m, self.solid_m))
        return Lanes(-self.target_m, *rows)


UNDIVIDED = Lanes(1.8, (5.4, -2.6, -6.2), (3.6, -4.4), (-0.55, -0.25))
DIVIDED = Lanes(3.0, (6.6, -3.5, -6.6), (4.8, -5.05), (-1.8, 1.1))
"""For a ring that bends left. A follower that steers at its target cuts each bend by up to 3.5 m."""


class Road:
    """Distance along it is 0 where a straight of at least 45 m ends and the first bend begins.

    A `divided` road has a central reservation beside the target's lane, on the inside of the bends.
    """

    def __init__(self, rng: Generator, divided: bool) -> None:
        # Half a ring turns through 180°, so the same half once more closes it.
        way, bends = rng.choice([-1, 1]), rng.integers(2, 4)
        self.lanes = UNDIVIDED if not divided else DIVIDED if way < 0 else DIVIDED.mirrored()
        turns = []
        for index, angle in enumerate(rng.dirichlet(np.full(bends, 12.0)) * np.pi):
            steps = round(angle * rng.uniform(26, 40))
            straight = rng.integers(45, 60) if index == bends - 1 else rng.integers(8, 35)
            turns += [way * angle / steps] * steps + [0.0] * straight
        yaw = rng.uniform(0, 2 * np.pi) + np.cumsum(turns * 2)
        points = np.cumsum(np.stack([np.cos(yaw), np.sin(yaw)], axis=1), axis=0)
        self.points: Floats = points - points.mean(axis=0)
        self.length_m = float(len(points))
        self._laps = Polyline(np.concatenate([self.points] * 3))

    def pose(self, along_m: float, right_m: float = 0.0) -> Pose:
        return self._laps.pose(self.length_m + along_m % self.length_m, right_m)

    def clearance_m(self, pose: Pose) -> float:
        return float(np.linalg.norm(self.points - (pose.x, pose.y), axis=1).min())
