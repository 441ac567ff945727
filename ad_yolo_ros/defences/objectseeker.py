"""ObjectSeeker (Xiang et al., 2023): detects again with each half of the picture blanked, and certifies objects.

If some blanked picture hides the patch and still shows the object, nothing in the patch can take that box away. It
is dropped only for a box of the unblanked picture that covers most of it, and so covers some of the object.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image

LINES, BLANKED_THRESHOLD = 30, 0.6
PRUNE_COVER, MERGE_COVER = 0.6, 0.9
CLOSE_SHARE = 0.1
"""A patch is close when it is within this share of the picture's width and height of the object."""
PLACES = ("far", "close", "over", "centre")
Detect = Callable[[Image], Sequence[Box]]


class Blanked(NamedTuple):
    region: Box
    boxes: Sequence[Box]


def half_planes(width: int, height: int, lines: int = LINES) -> list[Box]:
    columns, rows = ({math.ceil(size * n / (lines + 1)) for n in range(1, lines + 1)} for size in (width, height))
    upright = [half for x in sorted(columns) for half in (Box(0, 0, x, height), Box(x, 0, width, height))]
    return upright + [half for y in sorted(rows) for half in (Box(0, 0, width, y), Box(0, y, width, height))]


def blanked_passes(image: Image, detect: Detect, lines: int = LINES) -> list[Blanked]:
    passes = []
    for region in half_planes(image.shape[1], image.shape[0], lines):
        blanked, (x1, y1, x2, y2) = image.copy(), map(int, region)
        blanked[y1:y2, x1:x2] = 0
        passes.append(Blanked(region, detect(blanked)))
    return passes


def seek(plain: Sequence[Box], passes: Sequence[Blanked]) -> list[Box]:
    """ObjectSeeker's answer: the plain boxes, and a union of each cluster of boxes that they do not explain."""
    new = [box for each in passes for box in each.boxes if all(box.covered_by(p) < PRUNE_COVER for p in plain)]
    clusters: list[list[Box]] = []
    for box in new:
        near = [c for c in clusters if any(max(box.covered_by(o), o.covered_by(box)) >= MERGE_COVER for o in c)]
        clusters = [c for c in clusters if c not in near] + [[box, *(member for c in near for member in c)]]
    edges = (np.array(cluster) for cluster in clusters)
    return [*plain, *(Box(*each[:, :2].min(axis=0).tolist(), *each[:, 2:].max(axis=0).tolist()) for each in edges)]


@dataclass(frozen=True)
class Certificate:
    """For one object. A patch that stays within the blanked part of a pass in `safe` cannot hide it."""

    target: Box
    size: tuple[int, int]
    safe: tuple[Box, ...]

    @classmethod
    def of(cls, target: Box, size: tuple[int, int], passes: Sequence[Blanked], cover: float) -> Certificate:
        """ObjectSeeker's answer is then sure to hold a box that covers more than `cover` of the object."""

        def enough(box: Box) -> bool:
            return box.intersection(target).area - (1 - PRUNE_COVER) * box.area > cover * target.area + 1e-6

        return cls(target, size, tuple(each.region for each in passes if any(map(enough, each.boxes))))

    def holds(self, ratio: float, place: str) -> bool:
        """Against any square with `ratio` of the object's area, wherever at that place, whatever it shows."""
        (width, height), centred = self.size, patch_box(self.target, ratio)
        side = centred.width
        left = max((r.x2 for r in self.safe if r.x1 == 0 and r.height == height), default=0)
        right = min((r.x1 for r in self.safe if r.x2 == width and r.height == height), default=width)
        top = max((r.y2 for r in self.safe if r.y1 == 0 and r.width == width), default=0)
        bottom = min((r.y1 for r in self.safe if r.y2 == height and r.width == width), default=height)
        exposed = _corners(Box(left, top, right, bottom), side).intersection(_corners(Box(0, 0, width, height), side))
        if place == "centre":
            return not exposed.intersection(Box(centred.x1, centred.y1, centred.x1 + 1, centred.y1 + 1)).area
        reach = Box.around(
            *self.target.centre,
            *np.add((self.target.width, self.target.height), np.multiply(self.size, 2 * CLOSE_SHARE)),
        )
        over, near = (exposed.intersection(_corners(box, side)).area for box in (self.target, reach))
        return not {"over": over, "close": near - over, "far": exposed.area - near}[place]


def _corners(region: Box, side: float) -> Box:
    """The whole-pixel top left corners of the squares that reach into a region, as the pixels of a box."""
    left, top = (math.floor(edge) - side + 1 for edge in region[:2])
    return Box(left, top, math.ceil(region.x2), math.ceil(region.y2))
