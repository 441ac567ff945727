"""The defence's own estimate of where its target is, from verified boxes alone."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box

SPEED_MEMORY_S, SIZE_MEMORY_S, SHAPE_MEMORY_S = 0.3, 0.1, 0.3
"""A prior that followed every answer at once could be dragged a little further in each frame."""
LOOK_AHEAD = 0.7
"""The share of its last speed that the target is taken to keep."""


class Motion:
    def __init__(self, box: Box, time_s: float) -> None:
        self._state, self.seen_s = _state_of(box), time_s
        self._speed = np.zeros(2)

    def prior(self, time_s: float) -> Box:
        x, y = self._state[:2] + LOOK_AHEAD * self._speed * min(time_s - self.seen_s, SPEED_MEMORY_S)
        size, shape = self._state[2:]
        return Box.around(float(x), float(y), math.exp(size + shape), math.exp(size - shape))

    def update(self, box: Box, time_s: float) -> None:
        step_s, state = max(time_s - self.seen_s, 1e-3), _state_of(box)
        speed_gain, size_gain, shape_gain = -np.expm1(
            -step_s / np.array([SPEED_MEMORY_S, SIZE_MEMORY_S, SHAPE_MEMORY_S])
        )
        self._speed += speed_gain * ((state[:2] - self._state[:2]) / step_s - self._speed)
        self._state += (state - self._state) * (1, 1, size_gain, shape_gain)
        self.seen_s = time_s


def _state_of(box: Box) -> NDArray[np.float64]:
    width, height = math.log(max(box.width, 4)), math.log(max(box.height, 4))
    return np.array([*box.centre, (width + height) / 2, (width - height) / 2])
