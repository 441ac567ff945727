"""From candidates to detections: the threshold and non-maximum suppression, for runtimes and for training alike."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box, Detection, is_among
from ad_yolo_ros.detect.layouts import Layout, Outputs, Size
from ad_yolo_ros.detect.preprocess import Letterbox

MAX_BOXES = 300


def decoded(layout: Layout, outputs: Outputs, size: Size) -> tuple[NDArray[Any], NDArray[Any]]:
    """One image's corners and scores, from NumPy outputs."""
    (boxes,), (scores,) = layout.decode([each.astype(np.float32, copy=False) for each in outputs], size)
    if boxes.shape[1:] != (4,) or scores.shape != (len(boxes), layout.classes):
        raise ValueError(f"it gave boxes of {boxes.shape} and scores of {scores.shape} for {layout.classes} classes")
    return boxes, scores


@dataclass(frozen=True)
class Selector:
    """A candidate is of its best class alone. For NMS, the classes of `target` are one; an IoU of 0 leaves it out."""

    names: Sequence[str]
    nms_iou: float
    target: str = ""

    @functools.cached_property
    def _groups(self) -> NDArray[Any]:
        as_one = np.array([is_among(name, self.target) for name in self.names])
        return np.where(as_one, as_one.argmax(), np.arange(len(as_one)))

    def __call__(
        self, boxes: NDArray[Any], scores: NDArray[Any], threshold: float, letterbox: Letterbox
    ) -> tuple[Detection, ...]:
        """In the frame's pixels, best first."""
        best = scores.max(axis=1)
        good = (best >= threshold) & np.isfinite(boxes).all(axis=1)
        boxes, best, classes = boxes[good], best[good], scores[good].argmax(axis=1)
        if self.nms_iou:
            apart = np.hstack([boxes[:, :2] + 1e5 * self._groups[classes, None], boxes[:, 2:] - boxes[:, :2]])
            kept = np.array(cv2.dnn.NMSBoxes(apart.tolist(), best.tolist(), 0.0, self.nms_iou), int).ravel()[:MAX_BOXES]
        else:
            kept = np.argsort(-best, kind="stable")
        rows = zip(letterbox.to_frame(boxes[kept]).tolist(), classes[kept].tolist(), best[kept].tolist(), strict=True)
        return tuple(Detection(box, self.names[index], score) for row, index, score in rows if (box := Box(*row)).area)
