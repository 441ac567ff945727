"""Training crops, with the ordinary augmentation that every method has."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.decoded import picture_of
from ad_yolo_ros.data.example import ANY_CLASS, Example, stretched
from ad_yolo_ros.data.thermal import as_bgr, greyed, is_grey
from ad_yolo_ros.detect.preprocess import PAD_GREY, gain_of

ERASE_CHANCE = ZOOM_CHANCE = MOSAIC_CHANCE = 0.5
MOST_ZOOM, SMALLEST_PX = 3.0, 14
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
    marked: Any = None
    """For a segmenter: which pixels are a patch's."""

    @property
    def frame(self) -> Box:
        return Box(0, 0, self.image.shape[1], self.image.shape[0])


def crop(
    rng: Generator,
    example: Example,
    size: tuple[int, int],
    shape: tuple[int, int],
    whole: Box | None = None,
    keep_order: bool = False,
) -> Crop:
    """Rows × columns at about the scale of an input of this size, mostly around an object, flipped and relit at random.

    It holds all of `whole`, if that fits. With `keep_order`, and in a grey picture, the order of all mean greys stays.
    Otherwise scale, aspect and colours vary widely, so that a few pictures teach many cameras.
    """
    image = picture_of(example)
    height, width = image.shape[:2]
    objects = stretched(example.objects, width, height)
    unlabelled = stretched((each for each in example.ignored if each.label == ANY_CLASS), width, height)
    image = image.copy() if unlabelled else image
    for region in unlabelled:
        x1, y1, x2, y2 = (max(0, round(edge)) for edge in region.box)
        image[y1:y2, x1:x2] = PAD_GREY
    free, span = not (keep_order or is_grey(image[::8, ::8])), np.array(shape[::-1])
    scale = gain_of(image.shape, size) * math.exp(rng.uniform(-0.35, 0.3))
    if whole:
        scale = min(scale, max(0.7 * scale, 0.92 * min(span / (whole.width, whole.height))))
        spare = np.maximum(span / scale - np.array([1.08 * whole.width, whole.height]), 0)
        centre = whole.centre + rng.uniform(-0.45, 0.45, 2) * spare
    elif objects and rng.random() < 0.8:
        sizes = np.array([math.sqrt(o.box.area) + 1 for o in objects])
        chosen = rng.choice(len(objects), p=sizes / sizes.sum())
        if free and rng.random() < ZOOM_CHANCE:
            wanted = math.exp(rng.uniform(math.log(SMALLEST_PX), math.log(max(SMALLEST_PX, 0.8 * min(shape)))))
            scale = float(np.clip(wanted / sizes[chosen], scale / MOST_ZOOM, scale * MOST_ZOOM))
        centre = objects[chosen].box.centre + rng.uniform(-0.35, 0.35, 2) * span / scale
    else:
        scale *= rng.uniform(1, MOST_ZOOM) if free and rng.random() < ZOOM_CHANCE else 1
        centre = rng.uniform(0, (width, height))
    reach, middle = 0.4 * span / scale, np.array([width, height]) / 2  # leaves some border in view, as a letterbox does
    x, y = np.clip(centre, np.minimum(reach, middle), np.maximum(2 * middle - reach, middle)).tolist()
    stretch = 0.3 if free and not whole and rng.random() < 0.5 else 0.08
    across = scale * rng.choice([-1, 1]) * math.exp(rng.uniform(-stretch, stretch))
    left, top = span[0] / 2 - across * x, span[1] / 2 - scale * y
    # OpenCV counts from pixel centres, and boxes from pixel edges.
    matrix = np.array([[across, 0, left + (across - 1) / 2], [0, scale, top + (scale - 1) / 2]])
    pixels: Any = cv2.warpAffine(image, matrix, shape[::-1], borderValue=(PAD_GREY,) * 3)
    edges = np.clip([*sorted((left, left + across * width)), top, top + scale * height], 0, span.repeat(2))
    edges = edges.round().astype(int)
    inside = pixels[edges[2] : edges[3], edges[0] : edges[1]]
    if inside.size:
        inside[:] = as_another_camera(rng, inside) if free else rescaled(rng, inside)
    grey = is_grey(pixels[::4, ::4])
    kept = []
    for thing in objects:
        x1, x2 = sorted((thing.box.x1 * across + left, thing.box.x2 * across + left))
        moved = Box(x1, thing.box.y1 * scale + top, x2, thing.box.y2 * scale + top)
        seen = moved.intersection(Box(0, 0, shape[1], shape[0]))
        if seen.area > 0.15 * moved.area and min(seen.width, seen.height) >= 3:
            kept.append(Detection(seen, thing.label))
    return Crop(pixels, kept, scale, picture=Box(*edges[[0, 2, 1, 3]].tolist()) if inside.size else None, grey=grey)


def mosaic(rng: Generator, shape: tuple[int, int], tile: Callable[[tuple[int, int]], Crop]) -> Crop:
    """Four crops that meet at a random point (Bochkovskiy et al., 2020). `tile` makes one of a given shape."""
    y, x = (round(side * rng.uniform(0.3, 0.7)) for side in shape)
    image, objects, tiles = np.empty((*shape, 3), np.uint8), [], []
    for (top, bottom), (left, right) in itertools.product(((0, y), (y, shape[0])), ((0, x), (x, shape[1]))):
        tiles.append(part := tile((bottom - top, right - left)))
        image[top:bottom, left:right] = part.image
        objects += [Detection(each.box.moved(left, top), each.label) for each in part.objects]
    return Crop(image, objects, tiles[0].scale, grey=all(each.grey for each in tiles))


def erase(rng: Generator, crop: Crop, noisy: bool = True) -> None:
    """Random erasing (Zhong et al., 2020), in each object and in the image, with their sizes and fills.

    Half of the holes in objects lie near the middle. Those can cut a car in two, and it must still count as one.
    """
    image, objects = crop.image, crop.objects
    for box in (*(o.box for o in objects), crop.frame):
        whole = box == crop.frame
        if rng.random() < ERASE_CHANCE and box.area >= (SMALL_BLOB_PX if crop.grey else SMALLEST_PX) ** 2:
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


def as_another_camera(rng: Generator, image: Image) -> Image:
    """Relit, and at times with other colours or none, another gamma, blur or noise."""
    changed: Any = relit(rng, image)
    if (luck := rng.random()) < 0.15:
        changed = greyed(changed)
    elif luck < 0.35:
        changed = cv2.transform(changed, np.eye(3)[rng.permutation(3)])
    if rng.random() < 0.4:
        levels = (np.arange(256) / 255) ** math.exp(rng.uniform(-0.5, 0.6)) * rng.uniform(200, 290) + rng.uniform(
            -10, 30
        )
        changed = cv2.LUT(changed, levels.clip(0, 255).astype(np.uint8))
    if (luck := rng.random()) < 0.12:
        changed = cv2.GaussianBlur(changed, (5, 5), rng.uniform(0.3, 1.3), sigmaY=rng.uniform(0.3, 1.0))
    elif luck < 0.22:
        strength = int(rng.integers(3, 16))
        grain = as_bgr(rng.integers(0, 2 * strength, image.shape[:2], np.uint8))
        changed = cv2.addWeighted(changed, 1, grain, 1, -strength)
    return np.asarray(changed, np.uint8)


def relit(rng: Generator, image: Image) -> Image:
    """Hue, saturation and brightness as one colour matrix, which costs far less than a trip through HSV."""
    angle, grey = rng.normal(0, 0.04) * math.tau, np.full((3, 3), 1 / 3)
    turn = math.cos(angle) * (np.eye(3) - grey) + math.sin(angle) / math.sqrt(3) * np.array(
        [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    )
    changed: Any = cv2.transform(image, (grey + rng.uniform(0.65, 1.3) * turn) * rng.uniform(0.75, 1.25))
    return changed
