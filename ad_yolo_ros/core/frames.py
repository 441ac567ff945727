"""A camera frame, what is known about it, and the command that answers it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.topics import OPTICAL_FRAME

Image = NDArray[np.uint8]
"""Rows × columns × BGR."""

MIN_SIDE_PX = 12


@dataclass(frozen=True)
class Intrinsics:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_fov(cls, width: int, height: int, horizontal_deg: float) -> Intrinsics:
        focal = width / 2 / math.tan(math.radians(horizontal_deg) / 2)
        return cls(width, height, focal, focal, width / 2, height / 2)

    def resized(self, width: int, height: int) -> Intrinsics:
        """For an image that was scaled after calibration."""
        across, down = width / self.width, height / self.height
        return Intrinsics(width, height, self.fx * across, self.fy * down, self.cx * across, self.cy * down)


@dataclass(frozen=True)
class Frame:
    stamp_ns: int
    image: Image

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True)
class Truth:
    """For the logger alone. Positions are north and east, in the world frame."""

    box: Box | None
    visible: float = 1.0
    others: tuple[Detection, ...] = ()
    camera_m: tuple[float, float] | None = None
    target_m: tuple[float, float] | None = None
    collided: bool = False
    """The simulator says that the follower has hit something since the last frame."""

    @property
    def in_view(self) -> bool:
        return self.box is not None and self.visible >= 0.5 and min(self.box.width, self.box.height) >= MIN_SIDE_PX

    @property
    def distance_m(self) -> float | None:
        """Over the ground, from the camera to the target's centre."""
        return math.dist(self.camera_m, self.target_m) if self.camera_m and self.target_m else None


@dataclass(frozen=True)
class Shot:
    """What a source gives for one frame. `clean` is the twin of a frame that already shows a patch."""

    frame: Frame
    intrinsics: Intrinsics | None = None
    truth: Truth | None = None
    clean: Image | None = None
    frame_id: str = OPTICAL_FRAME


@dataclass(frozen=True)
class Command:
    """A body velocity as in REP 103: x forward, y left, z up, yaw anticlockwise."""

    forward_mps: float = 0.0
    left_mps: float = 0.0
    up_mps: float = 0.0
    yaw_rps: float = 0.0


STOP = Command()


class Stamper:
    """Makes stamps strictly increasing, and keeps the source's own wherever that increases."""

    def __init__(self, period_ns: int) -> None:
        self._period_ns = period_ns
        self._last_ns = -1
        self._last_own_ns = -1

    def __call__(self, own_ns: int) -> int:
        if own_ns > self._last_ns:
            self._last_ns = own_ns
        else:
            # A clock that went back and runs on still tells how much time passes.
            step_ns = own_ns - self._last_own_ns
            self._last_ns += step_ns if step_ns > 0 else self._period_ns
        self._last_own_ns = own_ns
        return self._last_ns
