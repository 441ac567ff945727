"""Whether a camera's frame shows the present. That it has just arrived does not say so."""

from __future__ import annotations

import math

import numpy as np

from ad_yolo_ros.core.frames import Image

MAX_LAG_S = 0.2
DRIFT = 5e-4
"""How much slower than ours a camera's clock may run: the most that NTP slews."""
SAME_CLOCK_S = 1.0


class _Lag:
    """How much later than at their best the stamps come. Their clock may have any offset from the reference."""

    def __init__(self) -> None:
        self._best_s = self._last_s = math.inf
        self._then_s = 0.0

    def __call__(self, stamp_s: float, now_s: float) -> float:
        offset_s = now_s - stamp_s
        self._best_s += DRIFT * max(0.0, now_s - self._then_s)
        # It takes two frames to set a best, or one stamp from the future would make all the others late.
        self._best_s = min(self._best_s, max(offset_s, self._last_s))
        self._last_s, self._then_s = offset_s, now_s
        return offset_s - self._best_s


class Freshness:
    """A simulator may run at any pace, and has no sensor noise, so frames on its clock are judged by that alone."""

    def __init__(self, use_sim_time: bool) -> None:
        self._use_sim_time, self._on_clock = use_sim_time, False
        self._steady_lag, self._simulated_lag = _Lag(), _Lag()
        self._stamp_ns = 0
        self._image: Image | None = None

    def fault(self, stamp_ns: int, image: Image, now_s: float, clock_s: float | None = None) -> str | None:
        """Why not to drive on this frame. `now_s` is a steady clock; `clock_s` is /clock, if that is published."""
        before_ns, before, self._stamp_ns, self._image = self._stamp_ns, self._image, stamp_ns, image
        simulated = False
        if stamp_ns:  # some drivers leave every stamp at zero
            stamp_s = stamp_ns / 1e9
            self._on_clock = clock_s is not None and (self._on_clock or abs(clock_s - stamp_s) < SAME_CLOCK_S)
            simulated = self._use_sim_time or self._on_clock
            lag_s = self._steady_lag(stamp_s, now_s)
            if simulated:
                lag_s = 0.0 if clock_s is None else self._simulated_lag(stamp_s, clock_s)
            if stamp_ns == before_ns:
                return "it repeats one stamp"
            if lag_s > MAX_LAG_S:
                return f"its stamps have fallen {lag_s:.1f} s behind; if its clock was set back, start the run again"
            if stamp_ns < before_ns:
                return "its stamps go backwards"
        if not simulated and before is not None and np.array_equal(image, before):
            return "its picture is frozen"
        return None
