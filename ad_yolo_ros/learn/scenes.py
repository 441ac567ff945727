"""Pictures of the target for patch optimisation: from a labelled set, or from a recording through a locator."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.core.boxes import Box, first_target
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import MIN_SIDE_PX, Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.data.images import decode_image
from ad_yolo_ros.data.labelled import LabelledSet, description_file
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.detect.detector import Detector

Scenes = Callable[[Generator], tuple[Image, Box]]
MAX_KEPT_FRAMES = 2000


def target_scenes(data: str, target: str, locator_weights: str, frames: str, topic: str) -> Scenes:
    if description_file(Path(data)):
        return _labelled(Path(data), target)
    return _located(data, target, locator_weights, frames, topic)


def _labelled(data: Path, target: str) -> Scenes:
    examples = [example for example in LabelledSet(data).split("train") if any(o.is_a(target) for o in example.objects)]
    if not examples:
        raise UserError(f"'{data}' has no '{target}' in its train split")

    def draw(rng: Generator) -> tuple[Image, Box]:
        image, objects = examples[rng.integers(len(examples))].load()
        return _choose(rng, image, [o.box for o in objects if o.is_a(target)])

    return draw


def _located(data: str, target: str, locator_weights: str, frames: str, topic: str) -> Scenes:
    settings = parse({"source": str(Path(data).absolute()), "target": target, "frames": frames, "topic": topic})
    locator, rng = Detector(locator_weights, settings), np.random.default_rng(0)
    kept: dict[int, tuple[bytes, list[Box]]] = {}
    count = 0
    for _, shot in progress(Recording(settings), "locating"):
        if boxes := [found.box for found in locator.detect(shot.frame.image) if found.is_a(target)]:
            count += 1
            slot = count - 1 if count <= MAX_KEPT_FRAMES else int(rng.integers(count))  # a reservoir sample
            if slot < MAX_KEPT_FRAMES:
                kept[slot] = cv2.imencode(".jpg", shot.frame.image, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes(), boxes
    if not kept:
        raise UserError(f"the locator '{locator_weights}' finds no '{target}' in '{data}'")

    def draw(rng: Generator) -> tuple[Image, Box]:
        encoded, boxes = kept[int(rng.integers(len(kept)))]
        return _choose(rng, decode_image(encoded, data), boxes)

    return draw


def _choose(rng: Generator, image: Image, boxes: list[Box]) -> tuple[Image, Box]:
    """Mostly the box that a follower would start on. Half of the pictures are mirrored."""
    height, width = image.shape[:2]
    boxes = [box for box in boxes if min(box.width, box.height) >= MIN_SIDE_PX] or boxes
    clear = [box for box in boxes if not any(o.area > box.area and box.covered_by(o) > 0.3 for o in boxes)]
    box = (rng.random() < 0.8 and first_target(clear, (width, height))) or clear[rng.integers(len(clear))]
    return (image[:, ::-1], Box(width - box.x2, box.y1, width - box.x1, box.y2)) if rng.random() < 0.5 else (image, box)
