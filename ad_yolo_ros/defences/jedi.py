"""Jedi (Tarchoun et al., 2023): finds regions of high local entropy, and paints them over from their surroundings.

Two steps differ from the authors'. A region is completed to its convex hull, where they use an autoencoder that is
trained for one image size. Inpainting is Telea's, where they use MATLAB's coherence transport.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.base import Filter

if TYPE_CHECKING:
    from torch import Tensor

SMALLEST_SHARE = 0.005


class _Scale(NamedTuple):
    """A window's size, and the authors' figures for its entropy in bits, on patches and on clean photographs."""

    factor: float
    patch_mean: float
    patch_spread: float
    clean_mean: float
    clean_spread: float

    def threshold(self, image_mean: float) -> float:
        margin = 1.5 - 2 * (1 - self.clean_mean / self.patch_mean)
        return self.patch_mean + self.patch_spread * (margin + (image_mean - self.clean_mean) / self.clean_spread)


SCALES = _Scale(1, 5.32, 0.32, 2.75, 1.16), _Scale(1.5, 6.06, 0.34, 3.19, 1.13), _Scale(2, 6.47, 0.35, 3.47, 1.07)


def local_entropy(grey: Image, stride: int) -> NDArray[np.float64]:
    """For each cell of `stride` pixels, that of the window of twice the size, and one more, around it."""
    side = 2 * stride + 1
    padded = np.pad(grey, (stride // 2, side), "symmetric")
    rows, columns = (math.ceil(size / stride) for size in grey.shape)
    windows = sliding_window_view(padded, (side, side))[: rows * stride : stride, : columns * stride : stride]
    levels = windows.reshape(rows * columns, -1) + 256 * np.arange(rows * columns)[:, None]
    # The entropy is the mean, over a window's pixels, of the surprise of that pixel's level.
    surprise = -np.log2(np.arange(1, side**2 + 1) / side**2)
    return np.asarray(surprise[np.bincount(levels.ravel())[levels] - 1].mean(axis=1).reshape(rows, columns))


def jedi_mask(image: Image) -> Image:
    grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.uint8)
    window, high = max(8, math.ceil(max(grey.shape) / 100)), np.zeros(grey.shape, np.uint8)
    for scale in SCALES:
        stride = math.ceil(scale.factor * window / 2)
        entropy = local_entropy(grey, stride)
        over = (entropy > scale.threshold(float(entropy.mean()))).repeat(stride, axis=0).repeat(stride, axis=1)
        high |= over[: grey.shape[0], : grey.shape[1]]
    mask = np.zeros_like(high)
    for outline in cv2.findContours(high, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if cv2.contourArea(hull := cv2.convexHull(outline)) >= SMALLEST_SHARE * mask.size:
            cv2.fillConvexPoly(mask, hull, (1,))
    return mask


class Jedi(Filter):
    def filter(self, image: Image) -> Image:
        return np.asarray(cv2.inpaint(np.ascontiguousarray(image), jedi_mask(image), 3, cv2.INPAINT_TELEA), np.uint8)

    def stand_in(self, image: Tensor) -> tuple[Tensor, Tensor]:
        from ad_yolo_ros.defences import bpda

        return bpda.inpainting(image)
