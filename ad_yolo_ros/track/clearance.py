"""The room that the follower leaves its target, and what must be known before it may drive."""

from __future__ import annotations

import math

from ad_yolo_ros.config.controller import ControllerSettings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.sizes import size_of
from ad_yolo_ros.track.ranging import SIZE_DOUBT

REACTION_S, BRAKING_MPS2 = 0.5, 4.5
"""The vehicle is taken to brake at least this hard, this long after a frame."""
ROLLING_S = 0.8
"""The time constant with which its speed is taken to fall to a lower request."""
SPARE_M = 1.0
SIZE = ("target_length_m", "target_width_m", "target_height_m")
MOUNT = ("camera_height_m", "camera_pitch_deg")


def _reach_m(settings: ControllerSettings) -> float:
    """From the target's centre to its corners."""
    return math.hypot(settings.target_length_m, settings.target_width_m) / 2


class Clearance:
    """Assumes the worst: that the target has stood still since its range was measured, and that we slow down late."""

    def __init__(self, settings: ControllerSettings) -> None:
        self._nearest_m, self._distance_m = _reach_m(settings) + SPARE_M, settings.distance_m
        self._room_m = self._rolling_mps = 0.0

    def update(self, range_m: float | None, requested_mps: float, dt_s: float) -> None:
        slowing_mps2 = min(BRAKING_MPS2, (self._rolling_mps - requested_mps) / ROLLING_S)
        self._rolling_mps = max(requested_mps, self._rolling_mps - slowing_mps2 * dt_s, 0.0)
        if range_m is None:
            self._room_m -= self._rolling_mps * dt_s
        else:
            self._room_m = range_m - self._nearest_m - SIZE_DOUBT * max(0.0, range_m - self._distance_m)

    @property
    def safe_speed_mps(self) -> float:
        """The highest from which the follower still stops short of the target."""
        late_mps = BRAKING_MPS2 * REACTION_S
        return math.sqrt(late_mps**2 + 2 * BRAKING_MPS2 * max(0.0, self._room_m)) - late_mps


def check_distance(settings: ControllerSettings) -> None:
    least_m = math.ceil(12.5 * _reach_m(settings) + 10) / 10
    if settings.drive and settings.source_kind != "file" and settings.distance_m < least_m:
        raise UserError(
            f"distance_m:={settings.distance_m:g} leaves no margin: it counts to the centre of a target that is "
            f"{settings.target_length_m:g} m long; to drive, set it to {least_m:g} or more"
        )


def check_geometry(settings: ControllerSettings) -> None:
    """Range rests on the mount and on the target's size, so neither is guessed for a vehicle that is not ours."""

    def missing(names: tuple[str, ...]) -> str:
        return " ".join(f"{name}:=…" for name in names if name not in settings.model_fields_set)

    if settings.drive and settings.source_kind == "topic" and missing(MOUNT):
        raise UserError(
            f"range depends on how the camera of {settings.source} is mounted; to drive, add {missing(MOUNT)}"
        )
    if settings.drives_outside and size_of(settings.target) is None and missing(SIZE):
        raise UserError(f"the size of target '{settings.target}' is not known; to drive, add {missing(SIZE)}")
