"""Thermal pictures: from 16 bits or floats to 8, and what a sensor makes of temperatures."""

from __future__ import annotations

import functools
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image

TAIL = 0.001
"""The share of the pixels at each end that may saturate, so that a few dead or very hot ones set nothing."""
COUNTS_PER_K = 100
TELEMETRY_ROWS = 8
"""At most, above or below the picture."""
BLUR_PX, NOISE_K, STRIPES_K = 1.1, 0.12, 0.05


def eight_bit(pixels: NDArray[Any]) -> Image:
    """The one mapping for deep grey: each frame's own range, stretched linearly over 0 to 255.

    A range of under 255 counts is centred and not stretched, so a blank view does not become noise.
    """
    counts: NDArray[Any] = pixels if pixels.dtype == np.uint16 else _as_counts(pixels)
    low, high = _range(_without_telemetry(counts))
    levels = np.arange(int(counts.max()) + 1) if counts.dtype == np.uint16 else counts
    greys = (levels - (low + high) / 2) * 255 / max(high - low, 255) + 127.5
    greys = np.clip(np.nan_to_num(greys).round(), 0, 255).astype(np.uint8)
    return as_bgr(greys if levels is counts else greys[counts])


def _as_counts(pixels: NDArray[Any]) -> NDArray[np.float64]:
    """Floats are degrees, or else shares of the full scale if they lie within 0 to 1."""
    values = pixels.astype(np.float64)
    if pixels.dtype.kind != "f":
        return values
    low, high = _range(values[::4, ::4])
    return values * (65535 if 0 <= low <= high <= 1 else COUNTS_PER_K)


def _range(counts: NDArray[Any]) -> tuple[float, float]:
    """A pixel that is not finite has no reading, and sets nothing."""
    values = counts.ravel() if counts.dtype == np.uint16 else counts[np.isfinite(counts)]
    if not values.size:
        return 0, 0
    ranks = [math.ceil(share * values.size) - 1 for share in (TAIL, 1 - TAIL)]
    if counts.dtype == np.uint16:
        low, high = np.searchsorted(np.cumsum(np.bincount(values)), ranks, side="right")
    else:
        low, high = np.partition(values, ranks)[ranks]
    return float(low), float(high)


def _without_telemetry(counts: NDArray[Any]) -> NDArray[Any]:
    """Cameras put their status in rows at the top or bottom. Such a row has many values far from all of the scene's."""
    if not (edge := min(TELEMETRY_ROWS, len(counts) // 12)):
        return counts
    low, high = _range(counts[edge:-edge:2, ::4])
    margin, rows = max(high - low, 255) / 4, np.r_[:edge, len(counts) - edge : len(counts)]
    foreign = ((counts[rows] < low - margin) | (counts[rows] > high + margin)).mean(axis=1) > 0.05
    return np.delete(counts, rows[foreign], axis=0) if foreign.any() else counts


def as_bgr(grey: NDArray[Any]) -> Image:
    return np.asarray(cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR), np.uint8)


def greyed(image: Image) -> Image:
    return as_bgr(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


def is_grey(image: Image) -> bool:
    return bool((image[..., 0] == image[..., 1]).all() and (image[..., 0] == image[..., 2]).all())


def sensed(celsius: NDArray[np.float32], moment: int) -> Image:
    """Through a lens, with noise, column stripes and automatic gain. The same moment has the same noise."""
    grain, stripes = _noise(celsius.shape)
    row, column = np.random.default_rng(moment).integers(celsius.shape)
    noise = grain[row : row + celsius.shape[0], column : column + celsius.shape[1]] + stripes
    kelvin = cv2.GaussianBlur(celsius, (5, 5), BLUR_PX) + noise + 273.15
    return eight_bit((kelvin * COUNTS_PER_K).astype(np.uint16))


@functools.lru_cache(maxsize=2)
def _noise(shape: tuple[int, int]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Drawn once at twice the size, because new noise would cost more than the rendering."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, NOISE_K, (2 * shape[0], 2 * shape[1]))
    return grain.astype(np.float32), rng.normal(0, STRIPES_K, shape[1]).astype(np.float32)
