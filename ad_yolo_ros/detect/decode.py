"""From a YOLO network's output tensor to boxes."""

from __future__ import annotations

from enum import Enum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.model_file import ModelFile

MAX_BOXES = 300


class Layout(Enum):
    CLASSIC = "candidates × (centre, size, objectness, classes)"
    ANCHOR_FREE = "(centre, size, classes) × candidates"
    END_TO_END = "boxes × (corners, score, class)"


NMS_IOU = {Layout.CLASSIC: 0.45, Layout.ANCHOR_FREE: 0.7}
"""Each family's own default."""


def layout_of(model: ModelFile, shape: tuple[int, ...]) -> Layout:
    count = len(model.names)
    if len(shape) == 3:
        # A one-class classic model has six columns too, but three candidates for each cell of its grids.
        is_grid = shape[1] % 3 == 0 and shape[1] >= 3 * (model.size[0] // 8) * (model.size[1] // 8)
        if shape[2] == 6 and (model.end_to_end or (shape[1] != 4 + count and not is_grid)):
            return Layout.END_TO_END
        if shape[1] == 4 + count:
            return Layout.ANCHOR_FREE
        if shape[2] == 5 + count:
            return Layout.CLASSIC
    raise UserError(f"its output of shape {tuple(shape)} is no YOLO layout for {count} classes")


def candidates(
    output: NDArray[Any], layout: Layout, threshold: float
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Corners in input pixels, scores and classes of all that reach the threshold."""
    if layout is Layout.END_TO_END:
        rows = output[0][output[0, :, 4] >= threshold].astype(np.float32)
        rows = rows[np.isfinite(rows).all(axis=1)]
        return rows[:, :4], rows[:, 4], rows[:, 5].astype(int)
    if layout is Layout.CLASSIC:
        rows = output[0][output[0, :, 4] >= threshold].astype(np.float32)
        class_scores = rows[:, 5:] * rows[:, 4:5]
    else:
        rows = output[0].T[output[0, 4:].max(axis=0) >= threshold].astype(np.float32)
        class_scores = rows[:, 4:]
    scores = class_scores.max(axis=1)
    good = (scores >= threshold) & np.isfinite(rows).all(axis=1)
    centres, halves = rows[good, :2], rows[good, 2:4] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1), scores[good], class_scores.argmax(axis=1)[good]


def survivors(corners: NDArray[Any], scores: NDArray[Any], classes: NDArray[Any], iou: float) -> NDArray[Any]:
    """The indices that non-maximum suppression keeps within each class, best first."""
    apart = np.concatenate([corners[:, :2] + 1e5 * classes[:, None], corners[:, 2:] - corners[:, :2]], axis=1)
    return np.array(cv2.dnn.NMSBoxes(apart.tolist(), scores.tolist(), 0.0, iou), int).ravel()[:MAX_BOXES]
