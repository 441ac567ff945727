"""Pictures of the target for patch optimisation: from a labelled set, or from a recording through a locator."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import MIN_SIDE_PX, Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.example import Example, name_map, stretched
from ad_yolo_ros.data.labelled import LabelledSet, labelled_set
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.data.reservoir import kept_frames
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.learn.augment import picture_of
from ad_yolo_ros.track.identity import TargetTracker

Kind = tuple[tuple[int, int], bool]
"""A build, and whether the edge of the picture cuts the target. A patch for one kind alone gets far in few steps."""


def build_of(box: Box) -> tuple[int, int]:
    """Its shape and its size, in coarse steps."""
    return int(np.searchsorted((1.4, 1.9), box.width / box.height)), round(math.log2(box.area) / 2)


class Scenes:
    """With `sizes`, targets of that range come up equally often at every scale."""

    def __init__(self, examples: Iterable[Example], target: str, source: str, sizes: tuple[int, int] | None) -> None:
        low, high = sizes or (0, math.inf)
        self._sightings = [
            (index, example, each.box)
            for index, example in enumerate(examples)
            if example.objects
            for each in stretched(example.objects, *example.size())
            if each.is_a(target)
            and min(each.box.width, each.box.height) >= MIN_SIDE_PX
            and low <= math.sqrt(each.box.area) <= high
        ]
        if not self._sightings:
            raise UserError(f"found no '{target}' of a usable size in '{source}'")
        scales = np.array([round(2 * math.log2(box.area)) if sizes else 0 for *_, box in self._sightings])
        self._odds = np.cumsum(1 / np.bincount(scales)[scales])

    @classmethod
    def of_source(cls, settings: Settings, sizes: tuple[int, int] | None) -> Scenes:
        if data := labelled_set(Path(settings.source)):
            names = name_map(data.names, [settings.target])
            examples = attackable(data, [example.renamed(names) for example in data.split("train")])
        else:
            examples = kept_frames(Path(settings.source), _located(settings))
        return cls(examples, settings.target, settings.source, sizes)

    def __len__(self) -> int:
        return len(self._sightings)

    @property
    def is_grey(self) -> bool:
        return all(is_grey(picture_of(example)) for _, example, _ in self._sightings[:: len(self) // 8 + 1])

    def by_kind(self) -> dict[Kind, Scenes]:
        groups = defaultdict(list)
        for sighting in self._sightings:
            _, example, box = sighting
            width, height = example.size()
            groups[build_of(box), min(box.x1, box.y1, width - box.x2, height - box.y2) < 1].append(sighting)
        kinds = {kind: copy.copy(self) for kind in sorted(groups)}
        for kind, scenes in kinds.items():
            scenes._sightings, scenes._odds = groups[kind], np.arange(1, len(groups[kind]) + 1)
        return kinds

    def pick(self, rng: Generator) -> tuple[int, Example, Box]:
        """The first is the example's place among those that were given."""
        return self._sightings[int(np.searchsorted(self._odds, rng.uniform(0, self._odds[-1])))]

    def draw(self, rng: Generator) -> tuple[Image, Box]:
        """Half of the pictures are mirrored."""
        _, example, box = self.pick(rng)
        image = picture_of(example)
        if rng.random() < 0.5:
            return image, box
        return np.asarray(cv2.flip(image, 1)), Box(image.shape[1] - box.x2, box.y1, image.shape[1] - box.x1, box.y2)


def attackable(data: LabelledSet, examples: list[Example]) -> list[Example]:
    """In a set from `record`, the target alone, which is listed first."""
    return [replace(example, objects=example.objects[:1]) for example in examples] if data.simulator else examples


def _located(settings: Settings) -> Iterator[tuple[Image, list[Detection]]]:
    """Every vehicle that the locator finds, or the one that `target_box` names."""
    locator = Detector(settings.locator_weights or settings.weights, settings.but(defence="none"))
    tracker = TargetTracker(settings.coast_s, settings.named_box)
    for _, shot in progress(Recording(settings), "locating"):
        boxes = [found.box for found in locator.detect(shot.frame.image) if found.is_a(settings.target)]
        if settings.named_box:
            state, box = tracker.update(boxes, shot.frame.size, shot.frame.stamp_ns)
            boxes = [box] if box and state == "locked" else []
        if boxes:
            yield shot.frame.image, [Detection(box, settings.target) for box in boxes]
