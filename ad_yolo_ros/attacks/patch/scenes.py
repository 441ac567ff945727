"""Pictures of the target for patch optimisation: from a labelled set, or from a recording through a locator."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import Box, Detection, classes_named
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import MIN_SIDE_PX, Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.decoded import picture_of
from ad_yolo_ros.data.example import Example, name_map, stretched
from ad_yolo_ros.data.labelled import LabelledSet, labelled_set
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.data.reservoir import kept_frames
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.detect.detector import BareDetector
from ad_yolo_ros.track.identity import TargetTracker

Kind = tuple[tuple[int, int], bool]
"""A build, and whether the edge of the picture cuts the target. A patch for one kind alone gets far in few steps."""


def build_of(box: Box) -> tuple[int, int]:
    """Its shape and its size, in coarse steps."""
    return int(np.searchsorted((1.4, 1.9), box.width / box.height)), round(math.log2(box.area) / 2)


class Sight(NamedTuple):
    """One target. `number` is its picture's place among those given, and `zoom` the span of a logarithm."""

    number: int
    example: Example
    shape: tuple[int, int]
    box: Box
    zoom: tuple[float, float] = (0.0, 0.0)


class Scenes:
    """The targets in some pictures, or those of them whose size is within `sizes`."""

    def __init__(self, examples: Iterable[Example], target: str, source: str, sizes: tuple[int, int] | None) -> None:
        low, high = sizes or (0, math.inf)
        self.sights = [
            Sight(number, example, (size[1], size[0]), each.box)
            for number, example in enumerate(examples)
            if example.objects and (size := example.size())
            for each in stretched(example.objects, *size)
            if each.is_a(target)
            and min(each.box.width, each.box.height) >= MIN_SIDE_PX
            and low <= math.sqrt(each.box.area) <= high
        ]
        if not self.sights:
            raise UserError(f"found no '{target}' of a usable size in '{source}'")

    @classmethod
    def of_source(cls, settings: Settings, sizes: tuple[int, int] | None) -> Scenes:
        if data := labelled_set(Path(settings.source)):
            names = name_map(data.names, classes_named(settings.target))
            examples = attackable(data, [example.renamed(names) for example in data.split("train")])
        else:
            examples = kept_frames(Path(settings.source), _located(settings))
        return cls(examples, settings.target, settings.source, sizes)

    def __len__(self) -> int:
        return len(self.sights)

    @property
    def is_grey(self) -> bool:
        return all(is_grey(picture_of(each.example)) for each in self.sights[:: len(self) // 8 + 1])

    def only(self, indices: Sequence[int], zooms: Sequence[tuple[float, float]] = ()) -> Scenes:
        part, pairs = copy.copy(self), zip(indices, zooms or [(0.0, 0.0)] * len(indices), strict=True)
        part.sights = [self.sights[index]._replace(zoom=zoom) for index, zoom in pairs]
        return part

    def by_kind(self) -> dict[Kind, Scenes]:
        groups = defaultdict(list)
        for index, (_, _, (height, width), box, _) in enumerate(self.sights):
            groups[build_of(box), min(box.x1, box.y1, width - box.x2, height - box.y2) < 1].append(index)
        return {kind: self.only(groups[kind]) for kind in sorted(groups)}

    def pick(self, rng: Generator) -> Sight:
        return self.sights[int(rng.integers(len(self)))]

    def draw(self, rng: Generator) -> tuple[Image, Box, float]:
        """A picture, its target, and how much to zoom it. Half of the pictures are mirrored."""
        _, example, (_, width), box, span = self.pick(rng)
        image, zoom = picture_of(example), math.exp(rng.uniform(*span))
        if rng.random() < 0.5:
            return image, box, zoom
        return np.asarray(cv2.flip(image, 1)), Box(width - box.x2, box.y1, width - box.x1, box.y2), zoom


def attackable(data: LabelledSet, examples: list[Example]) -> list[Example]:
    """In a set from `record`, the target alone, which is listed first."""
    return [replace(example, objects=example.objects[:1]) for example in examples] if data.simulator else examples


def _located(settings: Settings) -> Iterator[tuple[Image, list[Detection]]]:
    """Every vehicle that the locator finds, or the one that `target_box` names."""
    locator = BareDetector(settings.locator.weights, settings.locator)
    tracker = TargetTracker(settings.coast_s, settings.named_box)
    for _, shot in progress(Recording(settings), "locating"):
        boxes = [found.box for found in locator(shot.frame.image) if found.is_a(settings.target)]
        if settings.named_box:
            state, box = tracker.update(boxes, shot.frame.size, shot.frame.stamp_ns)
            boxes = [box] if box and state == "locked" else []
        if boxes:
            yield shot.frame.image, [Detection(box, settings.target) for box in boxes]
