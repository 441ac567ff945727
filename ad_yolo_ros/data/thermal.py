"""Thermal pictures: from 16 bits to 8, and what a sensor makes of temperatures."""

from __future__ import annotations

import functools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image

TAIL = 0.001
"""The share of the pixels at each end that may saturate, so that a few dead or very hot ones set nothing."""
COUNTS_PER_K = 100
BLUR_PX, NOISE_K, STRIPES_K = 1.1, 0.12, 0.05


def eight_bit(counts: NDArray[Any]) -> Image:
    """The one mapping for 16-bit grey: each frame's own range, stretched linearly over 0 to 255.

    A range of under 255 counts is centred and not stretched, so a blank view does not become noise.
    """
    running = np.cumsum(np.bincount(counts.ravel()))
    low, high = np.searchsorted(running, (TAIL * counts.size, (1 - TAIL) * counts.size)).tolist()
    greys = (np.arange(len(running)) - (low + high) / 2) * 255 / max(high - low, 255) + 127.5
    return as_bgr(np.clip(greys.round(), 0, 255).astype(np.uint8)[counts])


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
