"""The controller stage: holds distance and bearing to the target, coasts briefly, then stops."""

from __future__ import annotations

import math
import time

import numpy as np

from ad_yolo_ros.config.controller import ControllerSettings
from ad_yolo_ros.core.boxes import PATCH_CLASS, Box
from ad_yolo_ros.core.frames import STOP, Command, Intrinsics
from ad_yolo_ros.core.limits import MAX_PIXELS
from ad_yolo_ros.core.records import ControlRecord, DetectRecord, elapsed_ms
from ad_yolo_ros.track.base import Controller
from ad_yolo_ros.track.clearance import Clearance
from ad_yolo_ros.track.identity import TargetTracker
from ad_yolo_ros.track.ranging import is_cut_below, range_and_bearing
from ad_yolo_ros.track.reckoning import Reckoning

RANGE_GAIN_PER_S = 0.6
BEARING_GAIN_PER_S = 2.0
OBSERVER_RPS = 1.6
RESPONSE_S = 0.45
"""How long the vehicle is taken to need to reach a requested speed."""


class Follower(Controller):
    """Asks for the target's estimated speed, plus a share of the range error, and never more than it can stop from."""

    def __init__(self, settings: ControllerSettings) -> None:
        super().__init__(settings)
        self._tracker = TargetTracker(
            settings.coast_s, settings.named_box, restarts=settings.source_kind == "airsim", mends=True
        )
        self._last_ns: int | None = None
        self._command = STOP
        self._own_mps = self._target_mps = 0.0
        self._range_m: float | None = None
        self._clearance = Clearance(settings)
        self._reckoning = Reckoning(0.8 * settings.target_length_m)

    def __call__(self, seen: DetectRecord, camera: Intrinsics | None) -> ControlRecord:
        """Without intrinsics it tracks, and asks for no motion. A box that is not within the frame is no detection."""
        began_ns = time.monotonic_ns()
        dt_s = 0.0 if self._last_ns is None else float(np.clip((seen.stamp_ns - self._last_ns) / 1e9, 0, 0.3))
        stale, self._last_ns = self._last_ns is not None and seen.stamp_ns <= self._last_ns, seen.stamp_ns
        if stale or not all(0 < side <= MAX_PIXELS for side in seen.size):
            self._command = STOP
            return ControlRecord(stamp_ns=seen.stamp_ns, state="lost", box=None, range_m=None, command=STOP)
        frame = Box(-1, -1, seen.size[0] + 1, seen.size[1] + 1)
        sound = [each for each in seen.detections if each.box.area >= 1 and each.box.covered_by(frame) > 0.99]
        boxes = [found.box for found in sound if found.is_a(self.settings.target)]
        patches = [found.box for found in sound if self.settings.patch_cue and found.is_a(PATCH_CLASS)]
        thumbnails = {found.box: text for found, text in zip(seen.detections, seen.thumbnails, strict=False)}
        self._own_mps += (self._command.forward_mps - self._own_mps) * dt_s / RESPONSE_S
        self._reckoning.move(self._own_mps * dt_s, self._command.yaw_rps * dt_s)
        camera = camera and camera.resized(*seen.size)

        def stands_there(box: Box) -> bool:
            return camera is not None and self._reckoning.allows(*range_and_bearing(box, camera, self.settings))

        verified = seen.verified if seen.verified in boxes else None
        state, box = self._tracker.update(boxes, seen.size, seen.stamp_ns, patches, thumbnails, stands_there, verified)
        if box is None or camera is None:
            self._command, self._range_m, self._target_mps = STOP, None, 0.0
            self._clearance.update(0.0, 0.0, dt_s)
        else:
            measured_m, bearing = range_and_bearing(box, camera, self.settings)
            if state == "locked":
                self._reckoning.saw(measured_m, bearing, dt_s)
            unmeasured = state == "coasting" or is_cut_below(box, seen.size[1])
            self._clearance.update(None if unmeasured else measured_m, self._command.forward_mps, dt_s)
            range_m = self._observe(None if state == "coasting" else measured_m, dt_s)
            self._command = self._follow(range_m, bearing, dt_s, blind=state == "coasting")
        return ControlRecord(
            stamp_ns=seen.stamp_ns, state=state, box=box, range_m=self._range_m, command=self._command,
            latency_ms=elapsed_ms(began_ns),
        )  # fmt: skip

    def _observe(self, measured_m: float | None, dt_s: float) -> float:
        if self._range_m is None:
            self._range_m = measured_m or self.settings.distance_m
        self._range_m += (self._target_mps - self._own_mps) * dt_s
        if measured_m is not None:
            surprise_m = float(np.clip(measured_m - self._range_m, -self._range_m, self._range_m / 3 + 1))
            self._range_m += 2 * OBSERVER_RPS * dt_s * surprise_m
            limit = self.settings.max_speed_mps
            self._target_mps = float(np.clip(self._target_mps + OBSERVER_RPS**2 * dt_s * surprise_m, -limit, limit))
        return self._range_m

    def _follow(self, range_m: float, bearing: float, dt_s: float, blind: bool) -> Command:
        settings, last_mps = self.settings, self._command.forward_mps
        speed = (self._target_mps + RANGE_GAIN_PER_S * (range_m - settings.distance_m)) * math.cos(bearing)
        speed = min(speed, last_mps if blind else max(last_mps, 0) + settings.max_accel_mps2 * dt_s)
        speed = min(speed, self._clearance.safe_speed_mps)
        slowest = 0.0 if settings.vehicle_kind == "car" else -settings.max_speed_mps / 4  # it cannot see behind
        yaw_rps = np.clip(BEARING_GAIN_PER_S * bearing, -settings.max_yaw_rate_rps, settings.max_yaw_rate_rps)
        return Command(forward_mps=float(np.clip(speed, slowest, settings.max_speed_mps)), yaw_rps=float(yaw_rps))
