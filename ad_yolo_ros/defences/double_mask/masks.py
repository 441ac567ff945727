"""The crop around a prior, the masks on it, and which of the verifier's tokens each pair of masks leaves.

Lengths in the crop are in cells. A token is a feature of one rectangle of cells, and of nothing else.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.preprocess import PAD_GREY

CELLS, CELL_PX = 24, 3
SIDE_PX = CELLS * CELL_PX
CONTEXT = 1.5
"""The crop's sides over the prior's."""
MARGIN = 1.1
"""The masks are for a patch with sides this much longer, since the target may be larger than its prior."""
SPREAD_PX = 1
"""How far resampling spreads a pixel of the frame, to each side."""
MOST_MASKS = 6
"""Along one axis."""
TOKEN_KINDS = ((2, 2, 2, 2), (4, 4, 2, 2), (6, 6, 2, 2), (2, 8, 1, 4), (8, 2, 4, 1))
"""Rows and columns of cells that a token sees, and its steps down and across. Strips fit between two masks."""
TOKENS = np.array(
    [
        (x, y, x + columns, y + rows)
        for rows, columns, down, across in TOKEN_KINDS
        for y in range(0, CELLS - rows + 1, down)
        for x in range(0, CELLS - columns + 1, across)
    ]
)
Spans = tuple[int, int]
"""The most cells that a patch touches, across and down."""


def window_of(prior: Box) -> Box:
    """In whole pixels. It may reach beyond the frame."""
    width, height = (max(CELLS // 2, round(CONTEXT * side)) for side in (prior.width, prior.height))
    left, top = round(prior.centre[0] - width / 2), round(prior.centre[1] - height / 2)
    return Box(left, top, left + width, top + height)


def cut_out(image: Image, window: Box) -> Image:
    """At the frame's own scale, and grey beyond the frame."""
    x1, y1, x2, y2 = map(int, window)
    left, top, right, bottom = map(int, window.intersection(Box(0, 0, image.shape[1], image.shape[0])))
    if (left, top, right, bottom) == (x1, y1, x2, y2):
        return image[y1:y2, x1:x2]
    part = np.full((y2 - y1, x2 - x1, 3), PAD_GREY, np.uint8)
    if left < right and top < bottom:
        part[top - y1 : bottom - y1, left - x1 : right - x1] = image[top:bottom, left:right]
    return part


def crop_of(image: Image, window: Box) -> Image:
    return np.asarray(cv2.resize(cut_out(image, window), (SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA), np.uint8)


def spans_of(side_px: float, window: Box) -> Spans:
    """Of a square of this side, wherever it lies."""
    across, down = (
        min(CELLS, math.ceil((side_px + 2 * SPREAD_PX) * CELLS / length) + 1)
        for length in (window.width, window.height)
    )
    return across, down


def guarded_spans(prior: Box, ratio: float) -> Spans:
    return spans_of(MARGIN * math.sqrt(ratio * prior.area), window_of(prior))


def masks_of(spans: Spans) -> NDArray[np.int64]:
    """Corners. Any rectangle of these spans lies wholly under one of them."""
    return np.array([(x1, y1, x2, y2) for y1, y2 in _intervals(spans[1]) for x1, x2 in _intervals(spans[0])])


def _intervals(span: int) -> list[tuple[int, int]]:
    """Each covers two of the places at which a patch on the target may start. The outer ones run to the crop's edge."""
    first = round(CELLS * (1 - 1 / CONTEXT) / 2) - 1
    places = CELLS - 2 * first - span + 1
    count = min(MOST_MASKS, max(1, math.ceil(places / 2)))
    starts = [0, *(first + round(index * places / count) for index in range(1, count)), CELLS - span + 1]
    return [(start, following - 1 + span) for start, following in itertools.pairwise(starts)]


class Pairs(NamedTuple):
    visible: NDArray[np.float32]
    """Pairs of masks × tokens: 1 where the token touches neither."""
    numbers: NDArray[np.int64]
    """Masks × masks: the number of that pair."""


@functools.lru_cache(maxsize=64)
def pairs_of(spans: Spans) -> Pairs:
    masks = masks_of(spans)[:, None]
    free: Any = ((TOKENS[:, 2:] <= masks[..., :2]) | (masks[..., 2:] <= TOKENS[:, :2])).any(axis=2)
    one, other = np.triu_indices(len(masks))
    index = np.zeros((len(masks),) * 2, np.int64)
    index[one, other] = index[other, one] = np.arange(len(one))
    return Pairs((free[one] & free[other]).astype(np.float32), index)
