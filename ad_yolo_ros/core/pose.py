"""Poses in AirSim's frame: north, east, down, in metres."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Pose:
    """Angles in radians: yaw clockwise from north, pitch nose up, roll right side down."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0

    @classmethod
    def from_quaternion(cls, position: tuple[float, float, float], w: float, x: float, y: float, z: float) -> Pose:
        return cls(
            *position,
            yaw=math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
            pitch=math.asin(min(1.0, max(-1.0, 2 * (w * y - z * x)))),
            roll=math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        )

    @property
    def position(self) -> Floats:
        return np.array([self.x, self.y, self.z])

    @property
    def quaternion(self) -> tuple[float, float, float, float]:
        """w, x, y, z."""
        (cy, sy), (cp, sp), (cr, sr) = ((math.cos(a / 2), math.sin(a / 2)) for a in (self.yaw, self.pitch, self.roll))
        return (
            cr * cp * cy + sr * sp * sy,
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
        )

    @property
    def rotation(self) -> Floats:
        """Body to world."""
        w, x, y, z = self.quaternion
        cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
        return np.eye(3) + 2 * w * cross + 2 * cross @ cross

    def moved(self, by: Floats) -> Pose:
        return Pose(
            self.x + float(by[0]), self.y + float(by[1]), self.z + float(by[2]), self.yaw, self.pitch, self.roll
        )

    def carrying(self, mount: Pose) -> Pose:
        """The pose of something that is mounted on this body."""
        body = self.rotation
        both = body @ mount.rotation
        x, y, z = (self.position + body @ mount.position).tolist()
        pitch = -math.asin(float(np.clip(both[2, 0], -1, 1)))
        return Pose(x, y, z, math.atan2(both[1, 0], both[0, 0]), pitch, math.atan2(both[2, 1], both[2, 2]))


class Polyline:
    """A path over the ground, addressed by the distance along it."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        self.along_m = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
        self.length_m = float(self.along_m[-1])
        self._as_complex = points[:, 0] + 1j * points[:, 1]  # one interpolation for both axes

    def pose(self, along_m: float, right_m: float = 0.0) -> Pose:
        """Heads along a car's length of the path, so that a corner is a turn and not a jump."""
        along_m = min(max(along_m, 0.0), self.length_m)
        behind, here, ahead = np.interp([along_m - 2, along_m, along_m + 2], self.along_m, self._as_complex).tolist()
        x, y, yaw = here.real, here.imag, cmath.phase(ahead - behind)
        return Pose(x - right_m * math.sin(yaw), y + right_m * math.cos(yaw), 0.0, yaw)
