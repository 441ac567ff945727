"""Mean average precision, by COCO's own code."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.detect.decode import MAX_BOXES

ByImage = Sequence[Sequence[Detection]]


def map50(labels: ByImage, found: ByImage, ignored: ByImage = ()) -> float:
    """Over the classes that have labels, matched by name. A box on an `ignored` one is neither right nor wrong."""
    names = sorted({label.label.casefold() for image in labels for label in image})
    truth, boxes = _rows(labels, names, 0) + _rows(ignored, names, 1), _rows(found, names, 0)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_indexed(truth, len(labels), names), _indexed(boxes, len(labels), names), "bbox")
        limits = evaluation.params
        limits.iouThrs, limits.maxDets, limits.areaRng = [0.5], [MAX_BOXES], limits.areaRng[:1]
        evaluation.evaluate()
        evaluation.accumulate()
    return float(evaluation.eval["precision"].mean())


def _rows(images: ByImage, names: list[str], crowd: int) -> list[dict[str, Any]]:
    return [
        {
            "image_id": index,
            "category_id": names.index(each.label.casefold()),
            "bbox": [each.box.x1, each.box.y1, each.box.width, each.box.height],
            "area": each.box.area,
            "score": each.score,
            "iscrowd": crowd,
        }
        for index, image in enumerate(images)
        for each in image
        if each.label.casefold() in names
    ]


def _indexed(rows: list[dict[str, Any]], images: int, names: list[str]) -> Any:
    made: Any = COCO()
    made.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in range(len(names))],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, start=1)],
    }
    made.createIndex()
    return made
