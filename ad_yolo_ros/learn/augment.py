"""Training crops: ordinary augmentation for every method, and patched crops for Ad_YOLO+."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.attack.geometry import paste, patch_box
from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.frames import Image

Crop = tuple[Image, list[Detection]]
ERASE_CHANCE = 0.5


def crop(rng: Generator, image: Image, objects: list[Detection], scale: float, side: int) -> Crop:
    """A square at about `scale`, mostly around an object, flipped at random and in changed light."""
    scale *= math.exp(rng.uniform(-0.35, 0.3))
    height, width = image.shape[:2]
    if objects and rng.random() < 0.8:
        sizes = np.array([math.sqrt(o.box.area) + 1 for o in objects])
        centre = np.array(objects[rng.choice(len(objects), p=sizes / sizes.sum())].box.centre)
        centre += rng.uniform(-0.35, 0.35, 2) * side / scale
    else:
        centre = rng.uniform(0, (width, height))
    reach = 0.4 * side / scale  # leaves some border in view, as a letterbox does
    x, y = (
        float(np.clip(c, min(reach, n / 2), max(n - reach, n / 2)))
        for c, n in zip(centre, (width, height), strict=True)
    )
    across = scale * rng.choice([-1, 1]) * rng.uniform(0.92, 1.08)
    left, top = side / 2 - across * x, side / 2 - scale * y
    # OpenCV counts from pixel centres, and boxes from pixel edges.
    matrix = np.array([[across, 0, left + (across - 1) / 2], [0, scale, top + (scale - 1) / 2]])
    pixels = cv2.warpAffine(_relit(rng, image), matrix, (side, side), borderValue=(114, 114, 114))
    kept = []
    for thing in objects:
        x1, x2 = sorted((thing.box.x1 * across + left, thing.box.x2 * across + left))
        moved = Box(x1, thing.box.y1 * scale + top, x2, thing.box.y2 * scale + top)
        inside = moved.intersection(Box(0, 0, side, side))
        if inside.area > 0.15 * moved.area and min(inside.width, inside.height) >= 3:
            kept.append(Detection(inside, thing.label))
    return np.asarray(pixels, np.uint8), kept


def erase(rng: Generator, image: Image, objects: list[Detection]) -> None:
    """Random erasing (Zhong et al., 2020), in each object and in the image, with their sizes and fills.

    Half of the holes in objects lie near the middle. Those can cut a car in two, and it must still count as one.
    """
    for box in (*(o.box for o in objects), Box(0, 0, image.shape[1], image.shape[0])):
        whole = box.area == image.shape[0] * image.shape[1]
        if rng.random() < ERASE_CHANCE:
            area, aspect = box.area * rng.uniform(0.02, 0.1 if whole else 0.45), math.exp(rng.uniform(-1.2, 1.2))
            width, height = (
                max(1, min(math.sqrt(area * aspect), box.width)),
                max(1, min(math.sqrt(area / aspect), box.height)),
            )
            across, down = rng.random(2) if whole or rng.random() < 0.5 else rng.beta(6, 6, 2)
            x, y = box.x1 + across * (box.width - width), box.y1 + down * (box.height - height)
            hole = Box(int(x), int(y), int(x + width), int(y + height))
            if whole and any(o.box.covered_by(hole) > 0.4 for o in objects):
                continue
            paste(image, _fill(rng, int(height), int(width)), hole)


def _fill(rng: Generator, rows: int, columns: int) -> Image:
    """Noise, one colour or one grey."""
    kind = rng.integers(3)
    if kind == 2:
        return np.full((1, 1, 3), rng.triangular(0, 114, 255), np.uint8)
    return rng.integers(0, 256, (rows, columns, 3) if kind else (1, 1, 3), np.uint8)


def patched(
    rng: Generator, image: Image, objects: list[Detection], patches: Sequence[Image], target: str
) -> list[Detection]:
    """Algorithm 1 of the Ad_YOLO+ paper: a patch on each target, labelled as one more class.

    Beyond the paper, some patches go on the background, or the network would learn that a patch means a car.
    """
    frame = Box(0, 0, image.shape[1], image.shape[0])
    places = []
    for thing in objects:
        if thing.is_a(target) and min(thing.box.width, thing.box.height) >= 6:
            x, y = np.array(thing.box.centre) + rng.normal(0, 0.03, 2) * (thing.box.width, thing.box.height)
            places.append(patch_box(Box.around(x, y, thing.box.width, thing.box.height), rng.uniform(0.2, 0.38)))
    for _ in range(3):
        side = math.exp(rng.uniform(math.log(8), math.log(frame.width / 2.5)))
        x, y = rng.uniform(side / 2, frame.width - side / 2, 2)
        place = patch_box(Box.around(x, y, side, side), 1.0)
        if not any(place.iou(box) for box in (*places, *(o.box for o in objects))):
            places.append(place)
    shown = [paste(image, _varied(rng, patches[int(rng.integers(len(patches)))]), place) for place in places]
    return objects + [Detection(box, PATCH_CLASS) for box in shown if box.area]


def _varied(rng: Generator, patch: Image) -> Image:
    if rng.random() < 0.5:
        patch = np.rot90(patch, int(rng.integers(4)))[:, :: rng.choice([-1, 1]), rng.permutation(3)]
    return _relit(rng, np.ascontiguousarray(patch), hue=0.02)


def _relit(rng: Generator, image: Image, hue: float = 0.04) -> Image:
    """Hue, saturation and brightness as one colour matrix, which costs far less than a trip through HSV."""
    angle, grey = rng.normal(0, hue) * math.tau, np.full((3, 3), 1 / 3)
    turn = math.cos(angle) * (np.eye(3) - grey) + math.sin(angle) / math.sqrt(3) * np.array(
        [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    )
    relit: Any = cv2.transform(image, (grey + rng.uniform(0.65, 1.3) * turn) * rng.uniform(0.75, 1.25))
    return relit
