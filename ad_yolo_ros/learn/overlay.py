"""The differentiable twin of `attack.geometry.paste` and of the letterbox."""

from __future__ import annotations

import functools
import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.attack.geometry import turning_margin
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.detect.letterbox import PAD_GREY, Letterbox


@functools.lru_cache(maxsize=1024)
def _resampler(before: int, after: int, device: torch.device) -> Tensor:
    """OpenCV's own weights, read off by resizing an identity matrix."""
    method = cv2.INTER_AREA if after < before else cv2.INTER_LINEAR
    weights = cv2.resize(np.eye(before, dtype=np.float32), (before, after), interpolation=method)
    return torch.from_numpy(weights).to(device)


def overlay(image: Tensor, patch: Tensor, box: Box, angle_deg: float = 0.0, slant: Floats | None = None) -> Tensor:
    """Both are channels × rows × columns. `slant` is a 2×2 map of the patch about its centre, before it is turned."""
    left, top, right, bottom = map(int, box)
    side = right - left
    layer = _resampler(patch.shape[1], side, patch.device) @ patch @ _resampler(patch.shape[2], side, patch.device).T
    opacity = layer[3:] if len(layer) == 4 else layer.new_ones(1, side, side)
    layer = torch.cat([layer[:3] * opacity, opacity])
    if angle_deg or slant is not None:
        margin, angle = turning_margin(side), math.radians(angle_deg)
        left, top, right, bottom = left - margin, top - margin, right + margin, bottom + margin
        layer = functional.pad(layer, (margin,) * 4)[None]
        back = np.array([[math.cos(angle), -math.sin(angle), 0], [math.sin(angle), math.cos(angle), 0]])
        turn = layer.new_tensor(back if slant is None else np.linalg.solve(slant, back))[None]
        grid = functional.affine_grid(turn, list(layer.shape), align_corners=False)
        layer = functional.grid_sample(layer, grid, align_corners=False)[0]
    x1, y1, x2, y2 = map(int, Box(left, top, right, bottom).intersection(Box(0, 0, image.shape[2], image.shape[1])))
    if x2 <= x1 or y2 <= y1:
        return image + 0 * layer.sum()
    layer = layer[:, y1 - top : y2 - top, x1 - left : x2 - left]
    result = image.clone()
    result[:, y1:y2, x1:x2] = layer[:3] + image[:, y1:y2, x1:x2] * (1 - layer[3:])
    return result


def letterboxed(image: Tensor, letterbox: Letterbox) -> Tensor:
    top, bottom, left, right = letterbox.borders
    scaled = functional.interpolate(image[None], letterbox.scaled, mode="bilinear", align_corners=False)
    return functional.pad(scaled, (left, right, top, bottom), value=PAD_GREY / 255)
