"""Clean AP50 for each class that the starting model had, before and after training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import PATCH_CLASS, Detection
from ad_yolo_ros.data.example import loaded
from ad_yolo_ros.data.samples import spread
from ad_yolo_ros.detect.detector import BareDetector
from ad_yolo_ros.metrics.average_precision import LOWEST_SCORE, average_precision
from ad_yolo_ros.training.dataset import SURE, Part

MAX_IMAGES = 500
"""From each set."""


def retention(
    before: str, after: str, classes: Sequence[str], parts: Sequence[Part], settings: DetectorSettings
) -> dict[str, Any]:
    """Where no picture has labels for a class, the starting model's own boxes stand in, so `before` is near 1."""
    settings = settings.but(target=classes[0], threshold=LOWEST_SCORE)
    detectors = {"before": BareDetector(before, settings), "after": BareDetector(after, settings)}
    held_out = any(part.held_out for part in parts)
    chosen = [(each, part) for part in parts for each in spread(part.held_out if held_out else part.train, MAX_IMAGES)]
    labelled = {thing.label for example, _ in chosen if not example.encoded for thing in example.objects}
    labels, ignored = [], []
    found: dict[str, list[list[Detection]]] = {name: [] for name in detectors}
    pictures = loaded([example for example, _ in chosen], "measuring")
    for (image, objects, unlabelled), (example, part) in zip(pictures, chosen, strict=True):
        objects, counted = (
            ([], set(classes) - labelled) if example.encoded else (objects, set(classes) - labelled | part.classes)
        )
        for name, detector in detectors.items():
            found[name].append([each for each in detector(image) if each.label in counted])
        own = [each for each in found["before"][-1] if each.label not in labelled]
        labels.append(objects + [each for each in own if each.score >= SURE])
        ignored.append(unlabelled)
    scores = {name: average_precision(labels, boxes, ignored) for name, boxes in found.items()}
    rows = {
        name: {
            "labels": "given" if name in labelled else "model-labelled",
            **{when: round(each[name.casefold()].ap50, 4) for when, each in scores.items()},
        }
        if name.casefold() in scores["before"]
        else None
        for name in classes
        if name != PATCH_CLASS
    }
    return {"images": len(chosen), "held_out": held_out, "ap50": rows}
