"""Local gradient smoothing (Naseer, Khan and Porikli, 2019), with that paper's constants."""

from __future__ import annotations

from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.base import Filter

if TYPE_CHECKING:
    from torch import Tensor

BLOCK_PX, OVERLAP_PX, THRESHOLD, STRENGTH = 15, 5, 0.1, 2.3


def gradient(image: Image) -> NDArray[np.float32]:
    """Its magnitude in the grey picture, scaled to run from 0 to 1."""
    grey = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_BGR2GRAY)
    size = cv2.magnitude(*(cv2.Sobel(grey, -1, *axis, ksize=1) for axis in ((1, 0), (0, 1))))
    return np.asarray((size - size.min()) / (size.max() - size.min() + 1e-6), np.float32)


def busy_blocks(sizes: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The pixels of every block whose mean gradient is over the threshold."""
    centres = (slice(BLOCK_PX // 2, None, BLOCK_PX - OVERLAP_PX),) * 2
    marks = np.zeros(sizes.shape, np.uint8)
    marks[centres] = cv2.blur(sizes, (BLOCK_PX, BLOCK_PX))[centres] > THRESHOLD
    return np.asarray(cv2.dilate(marks, np.ones((BLOCK_PX, BLOCK_PX), np.uint8)) > 0)


class Lgs(Filter):
    def filter(self, image: Image) -> Image:
        sizes = gradient(image)
        keep = 1 - np.minimum(STRENGTH * sizes * busy_blocks(sizes), 1)
        return np.asarray(cv2.multiply(image, cv2.merge([keep] * 3), dtype=cv2.CV_8U), np.uint8)

    def stand_in(self, image: Tensor) -> tuple[Tensor, Tensor]:
        from ad_yolo_ros.defences import bpda

        return bpda.smoothing(image)
