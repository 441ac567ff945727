"""Fits a frame into a network's input as Ultralytics does, and maps boxes back."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image

PAD_GREY = 114


def gain_of(frame: tuple[int, ...], size: tuple[int, int]) -> float:
    """An input's pixels to one of the frame's."""
    return min(size[0] / frame[0], size[1] / frame[1])


@dataclass(frozen=True)
class Letterbox:
    """Each shape is rows, columns."""

    frame: tuple[int, int]
    scaled: tuple[int, int]
    padded: tuple[int, int]

    @classmethod
    def fit(cls, frame: tuple[int, int], size: tuple[int, int], stride: int = 0) -> Letterbox:
        """With a stride, pads only up to a multiple of it."""
        gain = gain_of(frame, size)
        rows, columns = (max(1, round(side * gain)) for side in frame)
        padded = (rows + -rows % stride, columns + -columns % stride) if stride else size
        return cls(frame, (rows, columns), padded)

    @property
    def borders(self) -> tuple[int, int, int, int]:
        """Top, bottom, left, right."""
        rows, columns = self.padded[0] - self.scaled[0], self.padded[1] - self.scaled[1]
        return rows // 2, rows - rows // 2, columns // 2, columns - columns // 2

    def draw(self, image: Image, canvas: Image) -> Image:
        """Into the middle of a canvas of the padded shape, which it returns. The border is left as it is."""
        (top, _, left, _), (rows, columns) = self.borders, self.scaled
        middle = canvas[top : top + rows, left : left + columns]
        cv2.resize(image, (columns, rows), middle)
        return middle

    def apply(self, image: Image) -> Image:
        canvas = np.full((*self.padded, 3), PAD_GREY, np.uint8)
        self.draw(image, canvas)
        return canvas

    def to_frame(self, boxes: NDArray[np.floating]) -> NDArray[np.float64]:
        top, _, left, _ = self.borders
        limits = np.array(self.frame[::-1] * 2)
        return np.clip((boxes - np.array([left, top] * 2)) * limits / np.array(self.scaled[::-1] * 2), 0, limits)


def planes(canvas: Image) -> NDArray[np.float32]:
    """What a YOLO network takes: 1 × RGB × rows × columns, from 0 to 1."""
    return np.asarray(cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True), np.float32)
