"""How each family's export takes its input, and lays out its boxes. Runtimes and attacks decode with the same code."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.preprocess import Resize

Array = Any
"""NumPy's or torch's. Indexing, arithmetic, `clip` and `sum` work alike on both."""
Outputs = Sequence[Array]
Size = tuple[int, int]


class Pixels(NamedTuple):
    """A network's input is (value − mean) / std, for values from 0 to 1."""

    bgr: bool = False
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


NOISE = 1e-4
"""Arithmetic in a graph may leave this much on a zero or on a class's number."""
IMAGENET = Pixels(False, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class Layout(ABC):
    """The outputs of one family of detectors. A file is read by the one layout that `fits` and gives sound boxes."""

    pixels = Pixels()
    resize: Resize = "letterbox"
    size, stride = (640, 640), 32
    """For a file whose input size is free, and which names neither."""
    nms_iou = 0.0
    """0 if the family needs no NMS."""
    may_be_empty = False
    """Whether the graph drops faint boxes itself."""

    def __init__(self, classes: int) -> None:
        self.classes = classes

    @abstractmethod
    def fits(self, outputs: Outputs, size: Size) -> bool:
        """Whether these NumPy outputs, for one input of `size` rows and columns, can be of this layout."""

    @abstractmethod
    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        """Images × candidates × corners in the input's pixels, and images × candidates × classes from 0 to 1."""

    def likely(self, outputs: Outputs, threshold: float) -> Outputs:
        """May drop candidates under the threshold from one image's NumPy outputs, to save decoding them."""
        return outputs


def like(array: Array, values: ArrayLike) -> Array:
    return array.new_tensor(values) if hasattr(array, "new_tensor") else np.asarray(values, array.dtype)


def corners(boxes: Array) -> Array:
    """From centre and size."""
    return boxes[..., [0, 1, 0, 1]] + boxes[..., [2, 3, 2, 3]] * like(boxes, [-0.5, -0.5, 0.5, 0.5])


def from_shares(boxes: Array, size: Size) -> Array:
    """From centre and size in shares of the input."""
    return corners(boxes) * like(boxes, [size[1], size[0]] * 2)


def _is_table(outputs: Outputs, columns: int) -> bool:
    """Older exports add each level's raw map after the table."""
    return outputs[0].shape[::2] == (1, columns) and [each.ndim == 3 for each in outputs].count(True) == 1


def _are_whole(column: Array) -> bool:
    return bool((abs(column - column.round()) < NOISE).all())


@functools.lru_cache(maxsize=8)
def _cells(size: Size) -> NDArray[np.float32]:
    """Column, row and stride of each cell of the three grids."""
    rows = [
        (x, y, stride) for stride in (8, 16, 32) for y in range(size[0] // stride) for x in range(size[1] // stride)
    ]
    return np.array(rows, np.float32)


class YoloV8(Layout):
    """(centre, size, classes) × candidates: YOLOv8 to YOLO26, and all that we export."""

    nms_iou = 0.7

    def fits(self, outputs: Outputs, size: Size) -> bool:
        return self._is_shaped(outputs) and not self._are_corners(outputs[0][0])

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        rows = outputs[0].swapaxes(1, 2)
        return corners(rows[..., :4]), rows[..., 4:]

    def likely(self, outputs: Outputs, threshold: float) -> Outputs:
        return [outputs[0][..., outputs[0][0, 4:].max(axis=0) >= threshold]]

    def _is_shaped(self, outputs: Outputs) -> bool:
        return outputs[0].shape[:2] == (1, 4 + self.classes) and _is_table(outputs, outputs[0].shape[-1])

    @staticmethod
    def _are_corners(table: Array) -> bool:
        """Of many boxes all over the picture, few are larger than their distance from its top left."""
        boxes = table[:4, table[2] > NOISE]
        return bool(boxes.shape[1] >= 20 and (boxes[2:] >= boxes[:2]).all(axis=0).mean() > 0.9)


class YoloV8Corners(YoloV8):
    """(corners, classes) × candidates: an end-to-end YOLO, short of its choice of the best."""

    def fits(self, outputs: Outputs, size: Size) -> bool:
        return self._is_shaped(outputs) and self._are_corners(outputs[0][0])

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        rows = outputs[0].swapaxes(1, 2)
        return rows[..., :4], rows[..., 4:]


class YoloV5(Layout):
    """Candidates × (centre, size, objectness, classes): classic YOLOv5, v6 and v7."""

    nms_iou = 0.45

    def fits(self, outputs: Outputs, size: Size) -> bool:
        return _is_table(outputs, 5 + self.classes)

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        return corners(outputs[0][..., :4]), outputs[0][..., 4:5] * outputs[0][..., 5:]

    def likely(self, outputs: Outputs, threshold: float) -> Outputs:
        return [outputs[0][:, outputs[0][0, :, 4] >= threshold]]


class YoloXDecoded(YoloV5):
    """The same from YOLOX with `--decode_in_inference`. It has one candidate a cell, and takes BGR up to 255."""

    pixels = Pixels(bgr=True, std=(1 / 255,))
    stride = 0

    def fits(self, outputs: Outputs, size: Size) -> bool:
        one_a_cell = super().fits(outputs, size) and outputs[0].shape[1] == len(_cells(size))
        return one_a_cell and bool((outputs[0][..., 4] < 1 - NOISE).any())  # YOLOv6 has no objectness


class YoloX(YoloXDecoded):
    """YOLOX's default export: a centre is an offset in cells, and a size a logarithm."""

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        rows, cells = outputs[0], like(outputs[0], _cells(size))
        centres, sides = rows[..., :2] + cells[:, :2], math.e ** rows[..., 2:4].clip(-20, 20)
        boxes = centres[..., [0, 1, 0, 1]] + sides[..., [0, 1, 0, 1]] * like(rows, [-0.5, -0.5, 0.5, 0.5])
        return boxes * cells[:, 2:], rows[..., 4:5] * rows[..., 5:]

    def likely(self, outputs: Outputs, threshold: float) -> Outputs:
        return outputs


class YoloNas(Layout):
    """Candidates × corners, and candidates × classes."""

    nms_iou = 0.7

    def fits(self, outputs: Outputs, size: Size) -> bool:
        return len(outputs) == 2 and _is_table(outputs[:1], 4) and _is_table(outputs[1:], self.classes)

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        return outputs[0], outputs[1]


class EndToEnd(Layout):
    """Boxes × (corners, score, class): YOLOv10, YOLO26, exports with NMS inside, and our engines."""

    may_be_empty = True

    def fits(self, outputs: Outputs, size: Size) -> bool:
        return self._is_shaped(outputs) and self._names_classes(self._rows(outputs)[..., 5])

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        rows = self._rows(outputs)
        if (rows[..., 5] >= self.classes).any():
            raise UserError(f"the weights have more classes than their {self.classes} names")
        return rows[..., :4], rows[..., 4:5] * (rows[..., 5:].round() == like(rows, np.arange(self.classes)))

    def likely(self, outputs: Outputs, threshold: float) -> Outputs:
        return [outputs[0][..., self._rows(outputs)[0, :, 4] >= threshold, :]]

    def _is_shaped(self, outputs: Outputs) -> bool:
        return _is_table(outputs, 6)

    def _rows(self, outputs: Outputs) -> Array:
        return outputs[0]

    def _names_classes(self, column: Array) -> bool:
        return _are_whole(column) and bool((column < self.classes).all())


class YoloV7EndToEnd(EndToEnd):
    """Boxes × (image, corners, class, score), with no axis for the batch."""

    def _is_shaped(self, outputs: Outputs) -> bool:
        return [each.shape[1:] for each in outputs] == [(7,)] and bool((abs(outputs[0][:, 0]) < NOISE).all())

    def _rows(self, outputs: Outputs) -> Array:
        return outputs[0][None][..., [1, 2, 3, 4, 6, 5]]


class YoloNasFlat(YoloV7EndToEnd):
    """The same with the score before the class: YOLO-NAS's `FLAT_FORMAT`."""

    def _rows(self, outputs: Outputs) -> Array:
        return outputs[0][None][..., 1:]


class YoloNasBatch(EndToEnd):
    """A count, then corners, scores and classes, padded beyond it: YOLO-NAS's default, `BATCH_FORMAT`."""

    def likely(self, outputs: Outputs, threshold: float) -> Outputs:
        return outputs

    def _is_shaped(self, outputs: Outputs) -> bool:
        most = outputs[-1].shape[-1]
        return [each.shape for each in outputs] == [(1, 1), (1, most, 4), (1, most), (1, most)]

    def _rows(self, outputs: Outputs) -> Array:
        count, boxes, scores, classes = outputs
        scores, last = scores * (like(boxes, np.arange(boxes.shape[1])) < count), like(boxes, np.eye(6)[4:])
        return boxes @ like(boxes, np.eye(4, 6)) + scores[..., None] * last[0] + classes[..., None] * last[1]


class RtDetrEndToEnd(EndToEnd):
    """Boxes × (centre and size in shares, score, class): Ultralytics' RT-DETR."""

    resize: Resize = "stretch"
    may_be_empty = False

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        boxes, scores = super().decode(outputs, size)
        return from_shares(boxes, size), scores


class RtDetr(Layout):
    """Queries × (centre and size in shares, classes): its earlier exports."""

    resize: Resize = "stretch"

    def fits(self, outputs: Outputs, size: Size) -> bool:
        return _is_table(outputs, 4 + self.classes) and not (self.classes == 2 and _are_whole(outputs[0][..., 5]))

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        return from_shares(outputs[0][..., :4], size), outputs[0][..., 4:]


class RtDetrLogits(Layout):
    """Queries × a logit for each class, and queries × centre and size in shares: RT-DETR from `transformers`."""

    resize: Resize = "stretch"
    extra_classes = 0

    def fits(self, outputs: Outputs, size: Size) -> bool:
        shaped = _is_table(outputs[:1], self.classes + self.extra_classes) and len(outputs) > 1
        return shaped and _is_table(outputs[1:2], 4) and bool((outputs[0] < 0).any())

    def decode(self, outputs: Outputs, size: Size) -> tuple[Array, Array]:
        odds = math.e ** outputs[0].clip(-60, 60)
        scores = (odds / odds.sum(-1)[..., None])[..., :-1] if self.extra_classes else odds / (1 + odds)
        return from_shares(outputs[1], size), scores


class DeformableDetr(RtDetrLogits):
    """The same outputs, from a picture that is normalised and keeps its shape. Also Conditional DETR."""

    pixels = IMAGENET
    resize: Resize = "letterbox"
    size, stride = (800, 1333), 1


class Detr(DeformableDetr):
    """With one more logit, for no object, and a softmax."""

    extra_classes = 1
