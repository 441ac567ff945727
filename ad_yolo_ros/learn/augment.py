"""Training crops, with the ordinary augmentation that every method has."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.attack.geometry import paste
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import ANY_CLASS, Example, stretched
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.detect.letterbox import PAD_GREY

ERASE_CHANCE = 0.5
SMALL_BLOB_PX = 32
"""In a grey picture, nothing would be left to know a smaller object by."""


@dataclass
class Crop:
    """`scale` is its pixels to one of the picture's. Its labels are complete for `classes` alone."""

    image: Image
    objects: list[Detection]
    scale: float = 1.0
    classes: frozenset[str] = frozenset()
    patched: bool = False
    picture: Box | None = None
    """The part that is not border."""
    grey: bool = False

    @property
    def frame(self) -> Box:
        return Box(0, 0, self.image.shape[1], self.image.shape[0])


@functools.lru_cache(maxsize=64)
def picture_of(example: Example) -> Image:
    """Not to be drawn on. A small set of large pictures would otherwise spend its time on decoding them."""
    return example.image()


def crop(
    rng: Generator,
    example: Example,
    size: tuple[int, int],
    side: int,
    whole: Box | None = None,
    keep_order: bool = False,
) -> Crop:
    """A square at about the scale of an input of this size, mostly around an object, flipped and relit at random.

    It holds all of `whole`, if that fits. With `keep_order`, and in a grey picture, the order of all mean greys stays.
    """
    image = picture_of(example)
    height, width = image.shape[:2]
    objects = stretched(example.objects, width, height)
    unlabelled = stretched((each for each in example.ignored if each.label == ANY_CLASS), width, height)
    image = image.copy() if unlabelled else image
    for region in unlabelled:
        x1, y1, x2, y2 = (max(0, round(edge)) for edge in region.box)
        image[y1:y2, x1:x2] = PAD_GREY
    scale = min(size[0] / height, size[1] / width) * math.exp(rng.uniform(-0.35, 0.3))
    if whole:
        scale = min(scale, max(0.7 * scale, 0.92 * side / max(whole.width, whole.height)))
        spare = np.maximum(side / scale - np.array([1.08 * whole.width, whole.height]), 0)
        centre = whole.centre + rng.uniform(-0.45, 0.45, 2) * spare
    elif objects and rng.random() < 0.8:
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
    pixels: Any = cv2.warpAffine(image, matrix, (side, side), borderValue=(PAD_GREY,) * 3)
    edges = np.clip([*sorted((left, left + across * width)), top, top + scale * height], 0, side).round().astype(int)
    inside, grey = pixels[edges[2] : edges[3], edges[0] : edges[1]], is_grey(pixels)
    if inside.size:
        inside[:] = (rescaled if grey or keep_order else relit)(rng, inside)
    kept = []
    for thing in objects:
        x1, x2 = sorted((thing.box.x1 * across + left, thing.box.x2 * across + left))
        moved = Box(x1, thing.box.y1 * scale + top, x2, thing.box.y2 * scale + top)
        seen = moved.intersection(Box(0, 0, side, side))
        if seen.area > 0.15 * moved.area and min(seen.width, seen.height) >= 3:
            kept.append(Detection(seen, thing.label))
    return Crop(pixels, kept, scale, picture=Box(*edges[[0, 2, 1, 3]].tolist()) if inside.size else None, grey=grey)


def erase(rng: Generator, crop: Crop, noisy: bool = True) -> None:
    """Random erasing (Zhong et al., 2020), in each object and in the image, with their sizes and fills.

    Half of the holes in objects lie near the middle. Those can cut a car in two, and it must still count as one.
    """
    image, objects = crop.image, crop.objects
    for box in (*(o.box for o in objects), crop.frame):
        whole = box == crop.frame
        if rng.random() < ERASE_CHANCE and not (crop.grey and box.area < SMALL_BLOB_PX**2):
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
            fill = _fill(rng, (int(height), int(width)) if noisy else (1, 1))
            paste(image, fill[..., [0, 0, 0]].copy() if crop.grey else fill, hole)


def _fill(rng: Generator, cells: tuple[int, int]) -> Image:
    """Noise, one colour or one grey."""
    kind = rng.integers(3)
    if kind == 2:
        return np.full((1, 1, 3), rng.triangular(0, 114, 255), np.uint8)
    return rng.integers(0, 256, (*cells, 3) if kind else (1, 1, 3), np.uint8)


def rescaled(rng: Generator, image: Image) -> Image:
    """Another gain and offset, within the range that clips nothing."""
    low, high = int(image.min()), int(image.max())
    gain = min(rng.uniform(0.65, 1.35), 255 / max(1, high - low))
    offset = np.clip(rng.uniform(-30, 30) + (1 - gain) * (low + high) / 2, -gain * low, 255 - gain * high)
    return np.asarray(cv2.convertScaleAbs(image, alpha=gain, beta=float(offset)), np.uint8)


def relit(rng: Generator, image: Image) -> Image:
    """Hue, saturation and brightness as one colour matrix, which costs far less than a trip through HSV."""
    angle, grey = rng.normal(0, 0.04) * math.tau, np.full((3, 3), 1 / 3)
    turn = math.cos(angle) * (np.eye(3) - grey) + math.sin(angle) / math.sqrt(3) * np.array(
        [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    )
    changed: Any = cv2.transform(image, (grey + rng.uniform(0.65, 1.3) * turn) * rng.uniform(0.75, 1.25))
    return changed
