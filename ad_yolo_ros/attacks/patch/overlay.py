"""The differentiable twin of `compositor.paste` and of the letterbox."""

from __future__ import annotations

import functools
import math
from typing import Any

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.detect.preprocess import PAD_GREY, Letterbox


@functools.lru_cache(maxsize=1024)
def _resampler(before: int, after: int) -> Any:
    """OpenCV's own weights, read off by resizing an identity matrix."""
    method = cv2.INTER_AREA if after < before else cv2.INTER_LINEAR
    return cv2.resize(np.eye(before, dtype=np.float32), (before, after), interpolation=method)


def landing(side: int, place: Box, letterbox: Letterbox) -> list[Any]:
    """Pasting and then letterboxing is linear on each axis: how much of each patch row, and column, each of the
    input's gets."""
    weights = []
    for axis, (start, end) in enumerate(((int(place.y1), int(place.y2)), (int(place.x1), int(place.x2)))):
        length, border = letterbox.frame[axis], letterbox.borders[2 * axis : 2 * axis + 2]
        pasted, first, last = np.zeros((length, side), np.float32), max(start, 0), min(end, length)
        if first < last:
            pasted[first:last] = _resampler(side, end - start)[first - start : last - start]
        landed = cv2.resize(pasted, (side, letterbox.scaled[axis]), interpolation=letterbox.interpolation)
        weights.append(np.pad(landed, (border, (0, 0))))
    return weights


def turning(
    start: tuple[float, float],
    centre: tuple[float, float],
    shape: tuple[int, int],
    angle_deg: float,
    slant: Floats | None,
) -> Any:
    """For `affine_grid`: moves a patch from `start` to `centre`, maps it by the 2×2 `slant`, and turns it."""
    angle, half = math.radians(angle_deg), np.array(shape[::-1]) / 2
    back = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    back = (back if slant is None else np.linalg.solve(slant, back)) * half / half[:, None]
    return np.column_stack([back, start / half - 1 - back @ (centre / half - 1)]).astype(np.float32)


def overlay(images: Tensor, patches: Tensor, rows: Tensor, columns: Tensor, turns: Tensor | None) -> Tensor:
    """A patch on each input. A fourth channel is its opacity."""
    rows, columns = rows[:, None], columns[:, None].mT
    if patches.shape[1] == 4:
        layers, cover = rows @ (patches[:, :3] * patches[:, 3:]) @ columns, rows @ patches[:, 3:] @ columns
    else:
        layers, cover = rows @ patches @ columns, rows.sum(3, keepdim=True) * columns.sum(2, keepdim=True)
    if turns is not None:
        grid = functional.affine_grid(turns, list(images.shape), align_corners=False)
        layers, cover = (functional.grid_sample(each, grid, align_corners=False) for each in (layers, cover))
    return layers + images * (1 - cover)


def letterboxed(image: Tensor, letterbox: Letterbox) -> Tensor:
    top, bottom, left, right = letterbox.borders
    scaled = functional.interpolate(image[None], letterbox.scaled, mode="bilinear", align_corners=False)
    return functional.pad(scaled, (left, right, top, bottom), value=PAD_GREY / 255)
