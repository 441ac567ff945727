"""Carries the target's box from frame to frame by optical flow, by the motion with most support beyond any mask."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.double_mask.masks import CELLS, CONTEXT, Spans, cut_out, masks_of, window_of

SIDE_PX, WINDOW_PX, GRID = 96, 7, 13
_STEPS = np.linspace(-0.5, 0.5, GRID)
_SHARES = np.array([(x, y) for y in _STEPS for x in _STEPS if x**2 + y**2 < 0.38])
POINTS = np.asarray(SIDE_PX * (0.5 + _SHARES / CONTEXT), np.float32)
"""Evenly over the box, so that a patch holds no more than its share. The box's corners are mostly background."""
PAIRS = np.random.default_rng(0).integers(len(POINTS), size=(2, 600))
PAIRS = PAIRS[:, np.linalg.norm(POINTS[PAIRS[0]] - POINTS[PAIRS[1]], axis=1) > SIDE_PX / 4]
MOST_GUESSES, TOLERANCE_PX, LEAST_TEXTURE = 100, 0.8, 5e-4
LEAST_SUPPORT, KEY_SUPPORT, KEY_S = 4, 0.3, 6.0
"""Points beyond any one mask: the fewest for an answer, and the share of its first at which a key frame is renewed."""


class Move(NamedTuple):
    """Takes a point p of the frame to scale × p + shift."""

    scale: float
    shift: NDArray[np.float64]

    def of(self, box: Box) -> Box:
        return box.scaled(self.scale, self.scale).moved(*self.shift.tolist())

    def since(self, earlier: Move) -> Move:
        scale = self.scale / earlier.scale
        return Move(scale, self.shift - scale * earlier.shift)


class Flow:
    """Matches each frame with a key frame, since a bias from frame to frame would add up far faster."""

    def __init__(self, image: Image, box: Box, time_s: float) -> None:
        self._window, self._key_s = window_of(box), time_s
        self._key, self._moved = _grey_crop(image, self._window), Move(1.0, np.zeros(2))
        self._supports: list[int] = []

    def is_stale(self, time_s: float) -> bool:
        faded = self._supports and self._supports[-1] < KEY_SUPPORT * self._supports[0]
        return bool(faded) or time_s - self._key_s >= KEY_S

    def step(self, image: Image, prior: Box, spans: Spans) -> Move | None:
        """How the target has moved since the last frame, if enough of it can be matched."""
        window = window_of(prior)
        crop, before = _grey_crop(image, window), _in_frame(POINTS, self._window)
        tolerance = np.maximum(0.5, TOLERANCE_PX * np.array([window.width, window.height]) / SIDE_PX)
        tries = []
        for levels in (0, 2):  # a coarse level finds a jump, and lets a patch sway the points far around it
            found, matched, _ = cv2.calcOpticalFlowPyrLK(
                self._key, crop, POINTS, POINTS.copy(), winSize=(WINDOW_PX,) * 2, maxLevel=levels,
                criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.03), minEigThreshold=LEAST_TEXTURE,
            )  # fmt: skip
            after = _in_frame(found, window)
            tries.append((after, *_consensus(before, after, matched[:, 0] > 0, tolerance, _beyond(spans))))
            if self._supports and tries[0][2] >= 0.8 * self._supports[-1]:
                break
        after, agreed, support = max(tries, key=lambda each: each[2])
        self._supports.append(support)
        if support < LEAST_SUPPORT:
            self._key_s = -math.inf
            return None
        before, after = before[agreed], after[agreed]
        spread = (before - before.mean(axis=0)) / tolerance**2
        scale = float((spread * after).sum() / (spread * before).sum())
        last, self._moved = self._moved, Move(scale, after.mean(axis=0) - scale * before.mean(axis=0))
        return self._moved.since(last)


def _consensus(before: Any, after: Any, matched: Any, tolerance: Any, beyond: Any) -> tuple[NDArray[np.bool_], int]:
    """Each pair of points guesses a move. Its support is the points that agree, less those under its best mask."""
    one, other = PAIRS[:, matched[PAIRS].all(axis=0)][:, :MOST_GUESSES]
    if not len(one):
        return matched, 0
    apart = before[one] - before[other]
    scales = ((after[one] - after[other]) * apart).sum(axis=1, keepdims=True) / (apart**2).sum(axis=1, keepdims=True)
    scales = scales.clip(0.5, 2)
    shifts = (after[one] + after[other] - scales * (before[one] + before[other])) / 2
    across, down = (
        (scales * before[:, axis] + shifts[:, axis, None] - after[:, axis]) / tolerance[axis] for axis in (0, 1)
    )
    votes = (1 - (across**2 + down**2) / 2).clip(0) * matched
    best = int((votes @ beyond).min(axis=1).argmax())
    return votes[best] > 0, int(((votes[best] > 0) @ beyond).min())


@functools.lru_cache(maxsize=64)
def _beyond(spans: Spans) -> NDArray[np.float64]:
    """Points × masks: 1 where the mask does not hold the point."""
    masks, points = masks_of(spans) * SIDE_PX / CELLS, POINTS[:, None]
    return np.asarray(((points < masks[:, :2]) | (points > masks[:, 2:])).any(axis=2), np.float64)


def _grey_crop(image: Image, window: Box) -> Any:
    grey = cv2.cvtColor(cut_out(image, window), cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA)


def _in_frame(points: Any, window: Box) -> NDArray[np.float64]:
    return np.asarray((points + 0.5) * (window.width / SIDE_PX, window.height / SIDE_PX) + window[:2], np.float64)
