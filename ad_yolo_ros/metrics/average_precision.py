"""Average precision, by COCO's own code."""

from __future__ import annotations

import contextlib
import io
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import ANY_CLASS, Example, loaded
from ad_yolo_ros.detect.postprocess import MAX_BOXES

ByImage = Sequence[Sequence[Detection]]
LOWEST_SCORE = 0.001
"""The threshold for boxes that are to be ranked."""


class Precision(NamedTuple):
    ap50: float
    ap75: float
    ap50_95: float


def average_precision(labels: ByImage, found: ByImage, ignored: ByImage = ()) -> dict[str, Precision]:
    """For each class that has labels, by its case-folded name. A box on an `ignored` one is neither right nor wrong."""
    names = sorted({label.label.casefold() for image in labels for label in image})
    if not names:
        return {}
    truth, boxes = _rows(labels, names, 0) + _rows(ignored, names, 1), _rows(found, names, 0)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_indexed(truth, len(labels), names), _indexed(boxes, len(labels), names), "bbox")
        limits = evaluation.params
        limits.maxDets, limits.areaRng = [MAX_BOXES], limits.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    by_class = evaluation.eval["precision"].mean(axis=1)[..., 0, 0].T.tolist()  # at IoU 0.5, 0.55, … 0.95
    return {name: Precision(ap[0], ap[5], statistics.fmean(ap)) for name, ap in zip(names, by_class, strict=True)}


def map50(labels: ByImage, found: ByImage, ignored: ByImage = ()) -> float:
    return statistics.fmean(each.ap50 for each in average_precision(labels, found, ignored).values())


def _rows(images: ByImage, names: list[str], crowd: int) -> list[dict[str, Any]]:
    return [
        {
            "image_id": index,
            "category_id": category,
            "bbox": [each.box.x1, each.box.y1, each.box.width, each.box.height],
            "area": each.box.area,
            "score": each.score,
            "iscrowd": crowd,
        }
        for index, image in enumerate(images)
        for each in image
        for category in _categories(each.label.casefold(), names)
    ]


def _categories(label: str, names: list[str]) -> Sequence[int]:
    return range(len(names)) if label == ANY_CLASS else [names.index(label)] if label in names else []


def _indexed(rows: list[dict[str, Any]], images: int, names: list[str]) -> Any:
    made: Any = COCO()
    made.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in range(len(names))],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, start=1)],
    }
    made.createIndex()
    return made


@dataclass
class Predictions:
    """A detector's boxes over a labelled set, beside its labels."""

    labels: list[Sequence[Detection]] = field(default_factory=list)
    found: list[Sequence[Detection]] = field(default_factory=list)
    ignored: list[Sequence[Detection]] = field(default_factory=list)

    @classmethod
    def over(
        cls, examples: Sequence[Example], detect: Callable[[Image, list[Detection]], Sequence[Detection]]
    ) -> Predictions:
        """`detect` is also given the labels, which an attack needs."""
        made = cls()
        for image, objects, ignored in loaded(examples, "measuring"):
            made.labels.append(objects)
            made.found.append(detect(image, objects))
            made.ignored.append(ignored)
        return made

    def map50(self) -> float:
        return map50(self.labels, self.found, self.ignored)
