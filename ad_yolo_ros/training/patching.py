"""How each hardening method puts patches on a training crop. Each draws in place, and returns the patches' boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.attacks.compositor import paste, scaled
from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.thermal import greyed
from ad_yolo_ros.training.augment import Crop, relit
from ad_yolo_ros.training.patterns import look_alike, pattern
from ad_yolo_ros.training.pool import PatchPool

PAPER_RATIO = 0.3
SMALLEST_PX, FAR_PX = 12, 48


def anywhere(rng: Generator, crop: Crop, patches: Sequence[Image]) -> list[Box]:
    """Ad_YOLO: a patch at a random place, whatever is under it."""
    return [_paste(crop, _any_of(rng, patches), _random_square(rng, crop.frame), rng.uniform(-20, 20))]


def on_targets(rng: Generator, crop: Crop, patches: Sequence[Image], target: str) -> list[Box]:
    """Algorithm 1 of the Ad_YOLO+ paper: on the centre of each target, up to 30% of its box, scaled and turned."""
    return [
        _paste(crop, _any_of(rng, patches), patch_box(box, PAPER_RATIO * rng.uniform(0.8, 1)), _angle(rng))
        for box in _targets(crop, target)
    ]


def from_pool(rng: Generator, crop: Crop, pool: PatchPool, target: str) -> list[Box]:
    """Ours: mostly the patches that beat the network just now, at any size and place, on the targets and off them."""

    def put(place: Box, angle_deg: float, under: Box | None) -> list[Box]:
        """Off the target, a piece of a scene is neither a car nor a patch, or so would every poster and window be."""
        luck = rng.random()
        if luck >= 0.08:
            return [_paste(crop, choose(under, luck), place, angle_deg)]
        _paste(crop, _camouflage(rng, crop, under, place) if under else pool.cutting(rng), place, angle_deg)
        return []

    def choose(under: Box | None, luck: float) -> Image:
        if under and luck < 0.2:
            return pool.cutting(rng) if luck < 0.14 else _varied(rng, pool.cutting(rng))
        if luck < 0.6:  # as it is: turned or tinted, it would no longer be adversarial
            return _any_of(rng, pool.fresh(Box(*(edge / crop.scale for edge in under)) if under else None))
        if luck < 0.85:
            return _any_of(rng, pool.patches) if rng.random() < 0.6 else _varied(rng, _any_of(rng, pool.patches))
        return pattern(rng)

    places: list[tuple[Box, float, Box | None]] = []
    targets = _targets(crop, target)
    for box in targets:
        # A patch on a far car is hard to see. Were they mostly patched, the network would guess so, and raise alerts.
        if rng.random() < (0.9 if box.area >= min(FAR_PX**2, 0.5 * max(each.area for each in targets)) else 0.3):
            usual = rng.random() < 0.65
            ratio = PAPER_RATIO * rng.uniform(0.9, 1.15) if usual else rng.uniform(0.1, 0.5)
            right, down = rng.normal(0, 0.015 if usual else 0.13, 2).tolist()
            places.append((patch_box(box, ratio, (right, down)), 0.0 if usual else _angle(rng), box))
    for _ in range(3):  # or the network would learn that a patch means a car
        place = _random_square(rng, crop.frame)
        if not any(place.iou(box) for box in (*(box for box, *_ in places), *(o.box for o in crop.objects))):
            places.append((place, 0.0 if rng.random() < 0.7 else _angle(rng), None))
    return [box for each in places for box in put(*each)]


def _camouflage(rng: Generator, crop: Crop, target: Box, place: Box) -> Image:
    """What lies above or below the target, so that it seems to have a gap."""
    x, y = place.centre
    y += rng.choice([-1, 1]) * (target.height + place.height) / 2
    return np.asarray(cv2.getRectSubPix(crop.image, (max(1, int(place.width)),) * 2, (x, float(y))), np.uint8)


def add_look_alike(rng: Generator, crop: Crop) -> None:
    """A hard negative, which covers little of any object."""
    place = _random_square(rng, crop.frame)
    if all(thing.box.covered_by(place) < 0.2 for thing in crop.objects):
        picture, mask = look_alike(rng)
        x1, y1, x2, y2 = map(int, place.intersection(crop.frame))
        size = x2 - x1, y2 - y1
        share = cv2.resize(mask, size, interpolation=cv2.INTER_AREA)[..., None] / 255
        picture = relit(rng, np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.uint8))
        picture = greyed(picture) if crop.grey else picture
        crop.image[y1:y2, x1:x2] = picture * share + crop.image[y1:y2, x1:x2] * (1 - share)


def _paste(crop: Crop, patch: Image, place: Box, angle_deg: float) -> Box:
    """Through the camera's resolution, as a patch reaches the network when it is live."""
    side, patch = int(place.width), greyed(patch) if crop.grey else patch  # or colour alone would mark a patch
    seen = cv2.resize(scaled(patch, max(1, round(side / crop.scale))), (side, side))
    return paste(crop.image, np.asarray(seen, np.uint8), place, angle_deg)


def _targets(crop: Crop, target: str) -> list[Box]:
    return [o.box for o in crop.objects if o.is_a(target) and min(o.box.width, o.box.height) >= SMALLEST_PX]


def _random_square(rng: Generator, frame: Box) -> Box:
    side = math.exp(rng.uniform(math.log(10), math.log(max(11, min(frame.width, frame.height) / 2))))
    x, y = rng.uniform(side / 2, np.array([frame.width, frame.height]) - side / 2)
    return patch_box(Box.around(x, y, side, side), 1.0)


def _angle(rng: Generator) -> float:
    return rng.uniform(-30, 30) if rng.random() < 0.5 else 0.0


def _any_of(rng: Generator, patches: Sequence[Image]) -> Image:
    return patches[int(rng.integers(len(patches)))]


def _varied(rng: Generator, patch: Image) -> Image:
    turned = np.rot90(patch, int(rng.integers(4)))[:, :: rng.choice([-1, 1]), rng.permutation(3)]
    return np.asarray(relit(rng, np.ascontiguousarray(turned)) * rng.uniform(0.6, 1), np.uint8)
