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
    raise UserError(
        f"weights '{model.weights}' give an output of shape {tuple(shape)}, which is no YOLO layout for {count} classes"
    )


def decode(output: NDArray[Any], layout: Layout, threshold: float) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Corners in input pixels, scores and classes, best first."""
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
    good = (class_scores.max(axis=1) >= threshold) & np.isfinite(rows).all(axis=1)
    centres, sizes, scores, classes = (
        rows[good, :2],
        rows[good, 2:4],
        class_scores[good].max(axis=1),
        class_scores[good].argmax(axis=1),
    )
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2])
    apart = np.hstack([corners[:, :2] + 1e5 * classes[:, None], sizes])  # so that no class suppresses another
    kept = np.array(cv2.dnn.NMSBoxes(apart.tolist(), scores.tolist(), 0.0, NMS_IOU[layout]), int).ravel()[:MAX_BOXES]
    return corners[kept], scores[kept], classes[kept]
