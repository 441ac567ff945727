"""Boxes and detections, in the pixels of the original frame."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

PATCH_CLASS = "patch"
MATCH_IOU = 0.5
"""From which a box counts as being on an object."""
VEHICLE = "vehicle"
VEHICLES = ("car", "van", "truck", "bus", VEHICLE)


@functools.lru_cache(maxsize=256)
def classes_named(target: str) -> tuple[str, ...]:
    """The case-folded classes that a target such as `car,truck` or `vehicle` stands for."""
    names = (name.strip(" '\"") for name in re.split("[,;]", target.casefold().strip("[] ")))
    return tuple(dict.fromkeys(each for name in names if name for each in (VEHICLES if name == VEHICLE else [name])))


def is_among(label: str, target: str) -> bool:
    return label.casefold() in classes_named(target) or label.casefold() == target.casefold()


class Box(NamedTuple):
    """Pixel edges: the top-left pixel alone is (0, 0, 1, 1)."""

    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> Box:
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @property
    def width(self) -> float:
        return max(0.0, self.x2 - self.x1)

    @property
    def height(self) -> float:
        return max(0.0, self.y2 - self.y1)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    def moved(self, right: float, down: float) -> Box:
        return Box(self.x1 + right, self.y1 + down, self.x2 + right, self.y2 + down)

    def scaled(self, across: float, down: float) -> Box:
        return Box(self.x1 * across, self.y1 * down, self.x2 * across, self.y2 * down)

    def intersection(self, other: Box) -> Box:
        return Box(max(self.x1, other.x1), max(self.y1, other.y1), min(self.x2, other.x2), min(self.y2, other.y2))

    def iou(self, other: Box) -> float:
        shared = self.intersection(other).area
        return shared / (self.area + other.area - shared) if shared else 0.0

    def covered_by(self, other: Box) -> float:
        """The share of this box that lies inside the other."""
        return self.intersection(other).area / self.area if self.area else 0.0


@dataclass(frozen=True)
class Detection:
    box: Box
    label: str
    score: float = 1.0

    def is_a(self, target: str) -> bool:
        return is_among(self.label, target)


def first_target(boxes: Iterable[Box], size: tuple[int, int], named: Box | None = None) -> Box | None:
    """The box to start on: the one that the user named, or else the one nearest the image centre."""
    if named is not None:
        return max((box for box in boxes if box.iou(named) >= 0.3), key=named.iou, default=None)
    return min(boxes, key=lambda box: math.dist(box.centre, (size[0] / 2, size[1] / 2)), default=None)
