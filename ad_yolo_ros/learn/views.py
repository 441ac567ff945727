"""Network inputs that show a patch on the target, at a random size, angle, light and noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.attack.geometry import footprint, patch_box
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.learn.overlay import letterboxed, overlay
from ad_yolo_ros.learn.scenes import Scenes
from ad_yolo_ros.learn.victim import Victim

QUICK, WIDE, WIDEST = (128, 192, 256, 320), (192, 256, 320), (384,)
"""The sides of the windows to cut around a target. Where none fits, the view is the whole picture.

A patch made in small ones alone is weaker in the whole picture.
"""


@dataclass(frozen=True)
class Placing:
    """A `digital` patch is always upright and in full light. A `decal` varies far more, and slants."""

    ratio: float = 0.3
    offset: tuple[float, float] = (0.0, 0.0)
    angle_deg: float = 0.0
    digital: bool = False
    decal: bool = False


@dataclass(frozen=True)
class View:
    """The boxes are in the input's pixels."""

    image: Tensor
    target: Box
    patch: Box
    picture: tuple[slice, ...]
    """The part of the input that is not border."""


def draw_view(
    rng: Generator, scenes: Scenes, patch: Tensor, victim: Victim, placing: Placing, windows: Sequence[int]
) -> View:
    image, target = scenes.draw(rng)
    letterbox = victim.letterbox(image.shape)
    if victim.takes_any_shape and victim.takes_windows:
        image, target, letterbox = _window(rng, image, target, letterbox, windows)
    doubt = 5 if placing.decal else 1
    right, down = np.add(placing.offset, rng.normal(0, 0.01 * doubt, 2)).tolist()
    place = patch_box(target, placing.ratio * math.exp(doubt * rng.uniform(-0.08, 0.08)), (right, down))
    light = rng.uniform(0.5, 1.1) if placing.decal else rng.uniform(0.95, 1.1)
    lit = (patch * light + rng.uniform(-0.04, 0.02) + patch.new_tensor(rng.normal(0, 0.02, patch.shape))).clamp(0, 1)
    angle_deg = placing.angle_deg + (rng.normal(0, 5) if placing.decal or rng.random() < 0.2 else 0.0)
    slant = rng.uniform((0.7, -0.25, -0.25, 0.7), (1, 0.25, 0.25, 1)).reshape(2, 2) if placing.decal else None
    if placing.digital or len(patch) == 4:
        lit, angle_deg = patch, placing.angle_deg
    rgb = torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1)[::-1])).to(patch.device) / 255
    (top, _, left, _), gain = letterbox.borders, letterbox.scaled[1] / letterbox.frame[1]
    boxes = (Box(*(np.array(box) * gain + (left, top) * 2).tolist()) for box in (target, footprint(place, angle_deg)))
    picture = np.s_[:, :, top : top + letterbox.scaled[0], left : left + letterbox.scaled[1]]
    return View(letterboxed(overlay(rgb, lit, place, angle_deg, slant), letterbox), next(boxes), next(boxes), picture)


def _window(
    rng: Generator, image: Image, target: Box, whole: Letterbox, sides: Sequence[int]
) -> tuple[Image, Box, Letterbox]:
    """The target and its surroundings alone, at the scale of the whole input: several times less to compute."""
    gain = whole.scaled[1] / whole.frame[1]
    rows, columns = (
        next((side for side in sides if 1.3 * length <= round(side / gain) <= room), 0)
        for length, room in zip((target.height, target.width), whole.frame, strict=True)
    )
    if not (rows and columns):
        return image, target, whole
    reach = width, height = round(columns / gain), round(rows / gain)
    corner = np.array(target.centre) + (rng.uniform(-0.1, 0.1, 2) - 0.5) * reach
    x, y = np.clip(corner, 0, np.subtract(whole.frame[::-1], reach)).astype(int).tolist()
    return image[y : y + height, x : x + width], target.moved(-x, -y), Letterbox.fit((height, width), (rows, columns))
