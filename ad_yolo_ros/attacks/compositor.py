"""How a patch lands on pixels. `patch.overlay` is held to this by a test."""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np

from ad_yolo_ros.attacks.placement import footprint
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image


def turning_margin(side: int) -> int:
    """Room for the corners, at any angle."""
    return math.ceil(0.21 * side)


def scaled(patch: Image, width: int, height: int = 0) -> Image:
    method = cv2.INTER_AREA if width < patch.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(patch, (width, height or width), interpolation=method), np.uint8)


def paste(image: Image, patch: Image, box: Box, angle_deg: float = 0.0) -> Box:
    """Equation 5: draws the patch on the image, in place, turned anticlockwise. Returns its box within the frame.

    A fourth channel is the patch's opacity.
    """
    frame = Box(0, 0, image.shape[1], image.shape[0])
    left, top, right, bottom = map(int, box)
    margin = turning_margin(right - left) if angle_deg else 0
    reach = Box(left - margin, top - margin, right + margin, bottom + margin).intersection(frame)
    if reach.area:
        x1, y1, x2, y2 = map(int, reach)
        layer: Any = scaled(patch, right - left, bottom - top)
        if angle_deg or layer.shape[2] == 4:
            matrix = cv2.getRotationMatrix2D(((right - left - 1) / 2, (bottom - top - 1) / 2), angle_deg, 1)
            matrix[:, 2] += left - x1, top - y1
            opacity = layer[..., 3:] / 255 if layer.shape[2] == 4 else np.ones((*layer.shape[:2], 1))
            solid = np.dstack([layer[..., :3] * opacity, opacity]).astype(np.float32)
            turned = cv2.warpAffine(solid, matrix, (x2 - x1, y2 - y1))
            image[y1:y2, x1:x2] = (turned[..., :3] + image[y1:y2, x1:x2] * (1 - turned[..., 3:])).round()
        else:
            image[y1:y2, x1:x2] = layer[y1 - top : y2 - top, x1 - left : x2 - left]
    return footprint(box, angle_deg).intersection(frame)
