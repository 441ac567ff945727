"""Joins a picture's given labels with the boxes that a model finds in it."""

from __future__ import annotations

from collections.abc import Sequence

from ad_yolo_ros.core.boxes import VEHICLE, Detection, is_among

SAME_IOU, PART_SHARE = 0.5, 0.85


def kinds_of(coarse: str, classes: Sequence[str]) -> list[str]:
    """The classes that a coarse one may be split into."""
    return [name for name in classes if coarse.casefold() != VEHICLE or is_among(name, VEHICLE)]


def refined(given: Detection, found: Sequence[Detection], kinds: Sequence[str]) -> Detection:
    """The given box, with the kind that the model is surest of there, or else the first."""
    votes = (each for each in found if each.label in kinds and each.box.iou(given.box) >= SAME_IOU)
    return Detection(given.box, max(votes, key=lambda each: each.score, default=Detection(given.box, kinds[0])).label)


def filled(given: Sequence[Detection], found: Sequence[Detection]) -> list[Detection]:
    """The given objects first, then each found one that is not a second box on an object, or on a part of one."""
    objects = list(given)
    for new in sorted(found, key=lambda each: -each.score):
        if new.box.area and not any(_repeats(new, old) for old in objects):
            objects.append(new)
    return objects


def _repeats(new: Detection, old: Detection) -> bool:
    alike = new.label == old.label or (new.is_a(VEHICLE) and old.is_a(VEHICLE))
    is_part = new.box.covered_by(old.box) >= PART_SHARE and new.box.area >= 0.15 * old.box.area
    return alike and (new.box.iou(old.box) >= SAME_IOU or is_part)
