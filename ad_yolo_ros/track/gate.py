"""The last word on motion. It runs in another process than the controller, and trusts nothing that it is sent."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import astuple

from ad_yolo_ros.config.controller import ControllerSettings
from ad_yolo_ros.core.frames import STOP, Command

TIMEOUT_S = 0.3
BLIND_S = 0.35
"""Since the last fresh frame. Its request may come late, and must not put the stop off."""


def clamp(command: Command, settings: ControllerSettings) -> Command:
    if not all(map(math.isfinite, astuple(command))):
        return STOP
    forward, left, up = command.forward_mps, command.left_mps, command.up_mps
    if settings.vehicle_kind == "car":
        left = up = 0.0
    share = settings.max_speed_mps / max(math.hypot(forward, left, up), settings.max_speed_mps)
    limit = settings.max_yaw_rate_rps
    return Command(forward * share, left * share, up * share, min(max(command.yaw_rps, -limit), limit))


class Gate:
    """Times are the gate's own clock, so a camera's clock may be anything."""

    def __init__(self, settings: ControllerSettings) -> None:
        self._settings = settings
        self._frames: deque[tuple[int, float]] = deque(maxlen=128)
        self._answered_ns = -1
        self._passed_s: float | None = None

    def saw_frame(self, stamp_ns: int, now_s: float) -> None:
        self._frames.append((stamp_ns, now_s))

    def request(self, command: Command, stamp_ns: int, now_s: float) -> Command | None:
        """What to pass on. A request for an old, repeated or unknown frame gets nothing."""
        seen_s = dict(self._frames.copy()).get(stamp_ns)
        if seen_s is None or now_s - seen_s > TIMEOUT_S or stamp_ns <= self._answered_ns:
            return None
        self._answered_ns, self._passed_s = stamp_ns, now_s
        return clamp(command, self._settings)

    def hold(self) -> None:
        """Times out at once, and passes nothing more until a new frame has been seen."""
        if self._passed_s is not None:
            self._answered_ns, self._passed_s = self._frames[-1][0], -math.inf

    def timed_out(self, now_s: float) -> bool:
        """True while requests that once came have stopped coming, or frames have."""
        if self._passed_s is None:
            return False
        return now_s - self._passed_s >= TIMEOUT_S or now_s - self._frames[-1][1] >= BLIND_S
