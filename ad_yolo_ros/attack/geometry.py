"""Where a patch goes and how it lands on pixels. `learn.overlay` is held to this by a test."""

from __future__ import annotations

import math

import cv2

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image


def patch_box(target: Box, ratio: float) -> Box:
    """Equations 3 and 4 of the Ad_YOLO+ paper: a centred square with `ratio` of the box's area, in whole pixels."""
    side = max(1, round(math.sqrt(ratio * target.area)))
    left, top = (round(middle - side / 2) for middle in target.centre)
    return Box(left, top, left + side, top + side)


def paste(image: Image, patch: Image, box: Box) -> Box:
    """Equation 5: draws the patch on the image, in place. Returns the part of the box that is in the frame."""
    left, top, right, bottom = map(int, box)
    shown = box.intersection(Box(0, 0, image.shape[1], image.shape[0]))
    if shown.area:
        x1, y1, x2, y2 = map(int, shown)
        shrinks = right - left < patch.shape[1]
        scaled = cv2.resize(
            patch, (right - left, bottom - top), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        )
        image[y1:y2, x1:x2] = scaled[y1 - top : y2 - top, x1 - left : x2 - left]
    return shown
