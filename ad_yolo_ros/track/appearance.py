"""Whether a box shows the target, judged by colours, and blind to a patch on either."""

from __future__ import annotations

import functools
import math
from collections import deque
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.thumbnails import SIDE

SAME, NOT_ANOTHER = 0.22, 0.32
"""The most `difference` for a target that was lost, and for one that is just where its track expects it."""
REMEMBERED, REMEMBER_EVERY_S = 4, 1.0
JUMP_LEVELS = 6
PATCHES = (*((0.36, right, down) for right in (0, -0.4, 0.4) for down in (0, -0.3, 0.3)), (0.55, 0, 0))
"""Where one may be: its share of the box, and its centre, with the box's edges at -1 and 1."""


@functools.lru_cache(maxsize=128)
def _left_out(aspect: float) -> NDArray[np.bool_]:
    """For each of `PATCHES`: its pixels, and the box's corners, which show the background."""
    y, x = ((np.indices((SIDE, SIDE)).reshape(2, -1) + 0.5) * 2 / SIDE) - 1
    share, right, down = np.array(PATCHES).T[..., None]
    patch = (abs(x - right) < np.sqrt(share / aspect)) & (abs(y - down) < np.sqrt(share * aspect))
    return np.asarray(patch | (abs(x) ** 3 + abs(y) ** 3 > 1))


def _colours(pixels: Image) -> NDArray[Any]:
    """Brightness and two axes of tint. A tint is a ratio, which shade keeps, and a pale one counts nearly in full."""
    blue, green, red = np.log(pixels.reshape(-1, 3).T + np.float32(30))
    tint = np.array([red - blue, green - (red + blue) / 2])
    strength = np.hypot(*tint)
    return np.vstack([(blue + green + red) / 3, tint * strength / (strength**2 + 0.1**2)])


def difference(one: Image, other: Image, aspect: float) -> float:
    """The Wasserstein distance between the colours of two thumbnails, around the patch that explains the most of it."""
    left_out = _left_out(round(min(max(aspect, 0.2), 5), 1))[:, None]
    colours = np.array([_colours(one), _colours(other)])
    ranked = np.sort(np.where(left_out, np.float32(9), colours[:, None]))
    apart = abs(ranked[0] - ranked[1]).sum(-1) / (~left_out).sum(-1)
    apart[:, 0] *= 0.6 if colours[:, 1:].any() else 1  # a grey camera has only brightness to go by
    return float(np.linalg.norm(apart, axis=1).min())


class Appearance:
    """The target as it first looked, as it last did, and a few times before that, since a last view is often poor."""

    def __init__(self) -> None:
        self._first: Image | None = None
        self._last: Image | None = None
        self._recent: deque[Image] = deque(maxlen=REMEMBERED)
        self._due_s = -math.inf

    def learn(self, pixels: Image, time_s: float) -> None:
        self._last = pixels
        if self._first is None:
            self._first = pixels
        elif time_s >= self._due_s:
            self._recent.appendleft(pixels)
            self._due_s = time_s + REMEMBER_EVERY_S

    def jumps_to(self, pixels: Image) -> bool:
        """A cheap sign that `fits` is worth asking."""
        return self._last is not None and math.dist(cv2.mean(self._last), cv2.mean(pixels)) > JUMP_LEVELS

    def fits(self, pixels: Image, box: Box, limit: float) -> bool:
        known = (each for each in (self._last, self._first, *self._recent) if each is not None)
        return any(difference(each, pixels, box.width / box.height) <= limit for each in known)

    def __bool__(self) -> bool:
        return self._first is not None
