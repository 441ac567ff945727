"""The target's colours, by which the locator knows it again after something has hidden it."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Floats

LEAST_LIKENESS = 0.8


def _colours(image: Image, box: Box) -> Floats:
    """A histogram of the middle of the box, where there is little background."""
    x1, y1, x2, y2 = map(int, Box.around(*box.centre, 0.7 * box.width, 0.7 * box.height))
    counts = cv2.calcHist([image[y1 : y2 + 1, x1 : x2 + 1]], [0, 1, 2], None, [6] * 3, [0, 256] * 3).ravel()
    return np.asarray(counts / counts.sum(), float)


class Looks:
    def __init__(self) -> None:
        self._known: Floats | None = None

    def learn(self, image: Image, box: Box) -> None:
        seen = _colours(image, box)
        self._known = seen if self._known is None else 0.97 * self._known + 0.03 * seen

    def find(self, image: Image, boxes: Sequence[Box]) -> Box | None:
        """The box with the highest Bhattacharyya coefficient, if that is high enough."""
        if self._known is None or not boxes:
            return None
        likeness = [np.sqrt(self._known * _colours(image, box)).sum() for box in boxes]
        return boxes[int(np.argmax(likeness))] if max(likeness) >= LEAST_LIKENESS else None
