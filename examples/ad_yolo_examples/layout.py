"""Reads an ONNX file whose one output is 1 × candidates × (a score for each class, then y1, x1, y2, x2 in shares)."""

from collections.abc import Sequence
from typing import Any

from ad_yolo_ros import Layout


class ScoreFirst(Layout):
    nms_iou = 0.5

    def fits(self, outputs: Sequence[Any], size: tuple[int, int]) -> bool:
        """It is asked about every file. Where another layout fits too, the user must choose with `layout`."""
        return [each.shape[::2] for each in outputs] == [(1, self.classes + 4)] and outputs[0].max() < 2

    def decode(self, outputs: Sequence[Any], size: tuple[int, int]) -> tuple[Any, Any]:
        """These are NumPy arrays in a runtime, and tensors in an attack."""
        boxes = outputs[0][..., [-3, -4, -1, -2]]
        boxes[..., 0::2] *= size[1]
        boxes[..., 1::2] *= size[0]
        return boxes, outputs[0][..., : self.classes]
