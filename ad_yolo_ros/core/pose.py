"""Poses in AirSim's frame: north, east, down, in metres."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def _rows(w: float, x: float, y: float, z: float) -> list[list[float]]:
    """A quaternion's rotation matrix."""
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]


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
        return cls._from_rows(position, _rows(w, x, y, z))

    @classmethod
    def _from_rows(cls, position: Sequence[float], rows: Sequence[Sequence[float]]) -> Pose:
        x, y, z = position
        pitch = -math.asin(min(1.0, max(-1.0, rows[2][0])))
        if math.hypot(rows[0][0], rows[1][0]) < 1e-4:  # straight up or down, where yaw and roll are one turn
            return cls(x, y, z, math.atan2(-rows[0][1], rows[1][1]), pitch)
        return cls(x, y, z, math.atan2(rows[1][0], rows[0][0]), pitch, math.atan2(rows[2][1], rows[2][2]))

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
        return np.array(_rows(*self.quaternion))

    def moved(self, by: Floats) -> Pose:
        return Pose(
            self.x + float(by[0]), self.y + float(by[1]), self.z + float(by[2]), self.yaw, self.pitch, self.roll
        )

    def carrying(self, mount: Pose) -> Pose:
        """The pose of something that is mounted on this body."""
        body = self.rotation
        return self._from_rows((self.position + body @ mount.position).tolist(), (body @ mount.rotation).tolist())

    def relative_to(self, body: Pose) -> Pose:
        """The mount with which that body carries this pose."""
        back = body.rotation.T
        return self._from_rows((back @ (self.position - body.position)).tolist(), (back @ self.rotation).tolist())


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
