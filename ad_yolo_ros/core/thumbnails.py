"""A few pixels of each possible target. They travel with the detections, because the controller sees no frames."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Image

SIDE = 12
MOST = 8
"""In one frame, so that a car park costs no more than a street."""


def thumbnail(image: Image, box: Box) -> str:
    """BGR in base64; empty for a box that is not in the picture."""
    crop = image[max(0, round(box.y1)) : max(0, round(box.y2)), max(0, round(box.x1)) : max(0, round(box.x2))]
    if not crop.size:
        return ""
    # Averaging samples, and not every pixel, takes the same time for a box of any size.
    samples = cv2.resize(crop, (4 * SIDE, 4 * SIDE), interpolation=cv2.INTER_NEAREST)
    return base64.b64encode(cv2.resize(samples, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()).decode()


def thumbnails(image: Image, detections: Sequence[Detection], target: str) -> tuple[str, ...]:
    """One for each detection. Those of the target's class that are large and central come first; the rest are empty."""
    centre = image.shape[1] / 2, image.shape[0] / 2
    boxes = [found.box for found in detections if found.is_a(target) and 1 <= found.box.area < math.inf]
    boxes.sort(key=lambda box: math.dist(box.centre, centre) / math.sqrt(box.area))
    made = {box: thumbnail(image, box) for box in boxes[:MOST]}
    return tuple(made.get(found.box, "") for found in detections)


def thumbnail_pixels(text: str) -> Image | None:
    """None for anything that `thumbnail` could not have made of a picture."""
    try:
        return np.frombuffer(base64.b64decode(text), np.uint8).reshape(SIDE, SIDE, 3)
    except ValueError:
        return None
