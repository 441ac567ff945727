"""Fits a frame into a network's input as its family does, and maps boxes back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image

PAD_GREY = 114
Resize = Literal["letterbox", "stretch"]
"""In the middle of a border, or over the whole input."""


def gain_of(frame: tuple[int, ...], size: tuple[int, int]) -> float:
    """An input's pixels to one of the frame's."""
    return min(size[0] / frame[0], size[1] / frame[1])


@dataclass(frozen=True)
class Letterbox:
    """Each shape is rows, columns."""

    frame: tuple[int, int]
    scaled: tuple[int, int]
    padded: tuple[int, int]
    smooth: bool = False
    """It averages the pixels that it shrinks, where a detector samples them."""

    @classmethod
    def fit(
        cls, frame: tuple[int, int], size: tuple[int, int], stride: int = 0, resize: Resize = "letterbox"
    ) -> Letterbox:
        """With a stride, pads only up to a multiple of it."""
        if resize == "stretch":
            return cls(frame, size, size)
        gain = gain_of(frame, size)
        rows, columns = (max(1, round(side * gain)) for side in frame)
        padded = (rows + -rows % stride, columns + -columns % stride) if stride else size
        return cls(frame, (rows, columns), padded)

    @property
    def interpolation(self) -> int:
        return cv2.INTER_AREA if self.smooth else cv2.INTER_LINEAR

    @property
    def borders(self) -> tuple[int, int, int, int]:
        """Top, bottom, left, right."""
        rows, columns = self.padded[0] - self.scaled[0], self.padded[1] - self.scaled[1]
        top, left = rows // 2, columns // 2
        return top, rows - top, left, columns - left

    def draw(self, image: Image, canvas: Image) -> Image:
        """Into a canvas of the padded shape, whose border is left as it is. Returns the part that it drew."""
        (top, _, left, _), (rows, columns) = self.borders, self.scaled
        middle = canvas[top : top + rows, left : left + columns]
        cv2.resize(image, (columns, rows), middle, interpolation=self.interpolation)
        return middle

    def apply(self, image: Image) -> Image:
        canvas = np.full((*self.padded, 3), PAD_GREY, np.uint8)
        self.draw(image, canvas)
        return canvas

    def to_input(self, box: Box) -> Box:
        top, _, left, _ = self.borders
        return box.scaled(self.scaled[1] / self.frame[1], self.scaled[0] / self.frame[0]).moved(left, top)

    def to_frame(self, boxes: NDArray[np.floating]) -> NDArray[np.float64]:
        top, _, left, _ = self.borders
        limits = np.array(self.frame[::-1] * 2)
        return np.clip((boxes - np.array([left, top] * 2)) * limits / np.array(self.scaled[::-1] * 2), 0, limits)


def planes(canvas: Image) -> NDArray[np.float32]:
    """What every network here takes: 1 × RGB × rows × columns, from 0 to 1."""
    return np.asarray(cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True), np.float32)
