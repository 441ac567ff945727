"""Pictures of the target for patch optimisation: from a labelled set, or from a recording through a locator."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import MIN_SIDE_PX, Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.images import decode_image, image_size, read_image
from ad_yolo_ros.data.labelled import LabelledSet, description_file
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.track.identity import TargetTracker

MAX_KEPT_FRAMES = 2000


@dataclass(frozen=True)
class _Sighting:
    load: Callable[[], Image]
    box: Box


class Scenes:
    """From the settings' `source`. With `sizes`, targets of that range come up equally often at every scale."""

    def __init__(self, settings: Settings, sizes: tuple[int, int] | None) -> None:
        found = _labelled(settings) if description_file(Path(settings.source)) else _located(settings)
        low, high = sizes or (0, math.inf)
        self._sightings = [
            each
            for each in found
            if min(each.box.width, each.box.height) >= MIN_SIDE_PX and low <= math.sqrt(each.box.area) <= high
        ]
        if not self._sightings:
            raise UserError(f"found no '{settings.target}' of a usable size in '{settings.source}'")
        scales = np.array([round(2 * math.log2(each.box.area)) if sizes else 0 for each in self._sightings])
        self._odds = np.cumsum(1 / np.bincount(scales)[scales])

    def draw(self, rng: Generator) -> tuple[Image, Box]:
        """Half of the pictures are mirrored."""
        sighting = self._sightings[int(np.searchsorted(self._odds, rng.uniform(0, self._odds[-1])))]
        image, box = sighting.load(), sighting.box
        if rng.random() < 0.5:
            return image, box
        return np.asarray(cv2.flip(image, 1)), Box(image.shape[1] - box.x2, box.y1, image.shape[1] - box.x1, box.y2)


def _labelled(settings: Settings) -> list[_Sighting]:
    """Every object of the target's class; in a set from `record`, the target alone, which is listed first."""
    data, found = LabelledSet(Path(settings.source)), []
    for example in data.split("train"):
        objects = example.in_pixels(*image_size(example.path))[: 1 if data.simulator else None]
        found += [_Sighting(partial(read_image, example.path), o.box) for o in objects if o.is_a(settings.target)]
    return found


def _located(settings: Settings) -> list[_Sighting]:
    """Every vehicle that the locator finds, or the one that `target_box` names."""
    locator, rng = Detector(settings.locator_weights or settings.weights, settings), np.random.default_rng(0)
    kept: dict[int, list[_Sighting]] = {}
    tracker, count = TargetTracker(settings.coast_s, settings.named_box), 0
    for _, shot in progress(Recording(settings), "locating"):
        boxes = [found.box for found in locator.detect(shot.frame.image) if found.is_a(settings.target)]
        if settings.named_box:
            state, box = tracker.update(boxes, shot.frame.size, shot.frame.stamp_ns)
            boxes = [box] if box and state == "locked" else []
        if boxes:
            count += 1
            slot = count - 1 if count <= MAX_KEPT_FRAMES else int(rng.integers(count))  # a reservoir sample
            if slot < MAX_KEPT_FRAMES:
                encoded = cv2.imencode(".jpg", shot.frame.image, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes()
                kept[slot] = [_Sighting(partial(decode_image, encoded, settings.source), box) for box in boxes]
    return [sighting for sightings in kept.values() for sighting in sightings]
