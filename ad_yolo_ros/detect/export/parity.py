"""Whether two ways of running one model give the same boxes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.predictor import Predictor

THRESHOLD = 0.25
LIMITS = {"fp32": (0.98, 0.01), "fp16": (0.95, 0.03)}
"""The least IoU with a partner, and the largest difference in score."""
INT8_MARGIN, INT8_FLOOR, MAX_MAP_LOSS = 0.15, 0.1, 0.01
LEAST_BOXES = 5


class NothingToCheck(UserError):
    """The model finds too little in the frames at hand, so a comparison could not fail."""


@dataclass(frozen=True)
class Sighting:
    """One frame's boxes, and the candidates that NMS chose them from."""

    boxes: Sequence[Detection]
    candidates: Sequence[Detection]


@dataclass(frozen=True)
class Agreement:
    agrees: bool
    text: str


def sightings(predictor: Predictor, frames: Sequence[Image]) -> list[Sighting]:
    return [Sighting(predictor(frame, INT8_FLOOR), predictor(frame, INT8_FLOOR, suppress=False)) for frame in frames]


def require_objects(expected: Sequence[Sighting], precision: str) -> None:
    count = sum(len(_clear(frame.boxes, precision)) for frame in expected)
    if count < LEAST_BOXES:
        raise NothingToCheck(
            f"they find {count} objects in the frames at hand, too few to check an engine on; "
            "name images, a video or a bag that shows their classes with check_data:="
        )


def compare(expected: Sequence[Sighting], found: Sequence[Sighting], precision: str) -> Agreement:
    """Both ways round, so that a box too many fails as a box too few does.

    A partner may be a candidate that NMS dropped: of two that score almost the same, rounding decides which stays.
    """
    if precision == "int8":
        return _by_map(expected, found)
    least_iou, most_gap = LIMITS[precision]
    count, misses, worst_iou, worst_gap = 0, 0, 1.0, 0.0
    for one, other in (*zip(expected, found, strict=True), *zip(found, expected, strict=True)):
        for box in _clear(one.boxes, precision):
            pairs = [(box.box.iou(c.box), abs(box.score - c.score)) for c in other.candidates if c.label == box.label]
            fits = [pair for pair in pairs if pair[0] >= least_iou and pair[1] <= most_gap]
            iou, gap = max(fits or pairs, default=(0.0, box.score))
            count, misses = count + 1, misses + (not fits)
            worst_iou, worst_gap = min(worst_iou, iou), max(worst_gap, gap)
    return Agreement(
        count > 0 and not misses,
        f"{count - misses} of both sides' {count} boxes in {len(expected)} frames have a partner; the worst IoU is "
        f"{worst_iou:.3f} (at least {least_iou}), and the worst score is off by {worst_gap:.3f} (at most {most_gap})",
    )


def _by_map(expected: Sequence[Sighting], found: Sequence[Sighting]) -> Agreement:
    """The source's clear boxes are the labels. Its doubtful ones count neither for nor against."""
    from ad_yolo_ros.metrics.average_precision import map50

    labels = [_clear(frame.boxes, "int8") for frame in expected]
    doubtful = [[box for box in frame.boxes if box not in own] for frame, own in zip(expected, labels, strict=True)]
    kept = [[box for box in frame.boxes if box.score >= THRESHOLD] for frame in found]
    score = map50(labels, kept, doubtful)
    return Agreement(
        score >= 1 - MAX_MAP_LOSS,
        f"mAP50 on the source's {sum(map(len, labels))} boxes in {len(expected)} frames is {score:.3f} "
        f"(at least {1 - MAX_MAP_LOSS})",
    )


def _clear(boxes: Sequence[Detection], precision: str) -> list[Detection]:
    margin = LIMITS[precision][1] if precision in LIMITS else INT8_MARGIN
    return [box for box in boxes if box.score > THRESHOLD + margin]
