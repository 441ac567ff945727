"""Network inputs that show a patch on the target, at a random size, angle, light and noise.

All but the patch itself is drawn beforehand, with no gradient, and so can be drawn in another process.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.attacks.patch.overlay import landing, overlay, turning
from ad_yolo_ros.attacks.patch.scenes import Scenes
from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.attacks.placement import footprint, patch_box
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.detect.preprocess import Letterbox

QUICK, WIDE, WHOLE = (128, 192, 256, 320), (192, 256, 320), ()
"""The sides of the windows to cut around a target. Where none fits, the view is the whole input.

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


class Views(NamedTuple):
    """Of one shape. The boxes are in the input's pixels."""

    backgrounds: Tensor
    """BGR, in 8 bits."""
    owners: Tensor
    """Which patch of the set each shows."""
    rows: Tensor
    columns: Tensor
    targets: Tensor
    patches: Tensor
    pictures: Tensor
    """The part of each input that is not border."""
    turns: Tensor | None
    gains: Tensor | None
    tints: Tensor | None

    @classmethod
    def of(cls, views: Sequence[Sequence[Any]]) -> Views:
        columns = zip(*views, strict=True)
        stacked: Any = [None if each[0] is None else torch.from_numpy(np.stack(each)) for each in columns]
        return cls(*stacked)

    def to(self, device: torch.device) -> Views:
        moved: Any = [None if each is None else each.to(device) for each in self]
        return Views(*moved)

    def showing(self, patches: Tensor) -> Tensor:
        shown = patches[self.owners]
        if self.gains is not None and self.tints is not None:
            shown = (shown * self.gains[:, None, None, None] + self.tints).clamp(0, 1)
        images = self.backgrounds.flip(3).permute(0, 3, 1, 2) / 255
        patched = overlay(images, shown, self.rows, self.columns, self.turns)
        return patched if self.turns is None else torch.where(self._in_picture(), patched, images)

    def _in_picture(self) -> Tensor:
        x1, y1, x2, y2 = self.pictures.T[..., None, None, None]
        y, x = (torch.arange(side, device=x1.device) + 0.5 for side in self.backgrounds.shape[1:3])
        return (x1 < x) & (x < x2) & (y1 < y[:, None]) & (y[:, None] < y2)


def view_of(
    image: Image,
    letterbox: Letterbox,
    target: Box,
    place: Box,
    side: int,
    owner: int = 0,
    turn: tuple[float, Floats | None] | None = None,
    light: tuple[Any, Any] = (None, None),
) -> list[Any]:
    """One row of `Views`, for a patch of `side` pixels. `turn` is its angle and slant."""
    frame = Box(0, 0, *letterbox.frame[::-1])
    # A patch that the edge cuts is laid in the middle, and moved as it is turned, or its corners would be lost.
    is_cut = turn and place.covered_by(frame) < 1
    laid = place.moved(*np.subtract(frame.centre, place.centre).round()) if is_cut else place
    *boxes, start = map(letterbox.to_input, (target, footprint(place, turn[0] if turn else 0), frame, laid))
    turns = turn and turning(start.centre, boxes[1].centre, letterbox.padded, *turn)
    return [letterbox.apply(image), owner, *landing(side, laid, letterbox), *np.array(boxes, np.float32), turns, *light]


def draw_views(
    rng: Generator,
    lines: Sequence[tuple[int, Scenes]],
    side: int,
    victim: Victim,
    placing: Placing,
    windows: Sequence[int],
) -> list[Views]:
    """One view for each of `lines`, which name a patch and its scenes."""
    by_shape: dict[tuple[int, ...], list[list[Any]]] = {}
    # A generator for each, so that what one view draws does not depend on the size of the patch in the last.
    for seed, (owner, scenes) in zip(rng.integers(2**62, size=len(lines)), lines, strict=True):
        view = _draw(np.random.default_rng(seed), scenes, owner, side, victim, placing, windows)
        by_shape.setdefault(view[0].shape, []).append(view)
    return [Views.of(views) for views in by_shape.values()]


def _draw(
    rng: Generator, scenes: Scenes, owner: int, side: int, victim: Victim, placing: Placing, windows: Sequence[int]
) -> list[Any]:
    image, target, zoom = scenes.draw(rng)
    windows = windows if victim.takes_windows else WHOLE
    if victim.adversary:
        right, down, across, along = rng.normal(0, 0.06, 4).tolist()
        x, y = target.moved(right * target.width, down * target.height).centre
        prior = Box.around(x, y, target.width * math.exp(across), target.height * math.exp(along))
        image, window, letterbox = victim.adversary.view(image, prior)
        target = target.moved(-window.x1, -window.y1)
    else:
        image, target, letterbox = _window(rng, image, target, victim.letterbox(image.shape), zoom, windows)
    doubt = 5 if placing.decal else 1
    right, down = np.add(placing.offset, rng.normal(0, 0.01 * doubt, 2)).tolist()
    place = patch_box(target, placing.ratio * math.exp(doubt * rng.uniform(-0.08, 0.08)), (right, down))
    if placing.digital:
        return view_of(
            image, letterbox, target, place, side, owner, (placing.angle_deg, None) if placing.angle_deg else None
        )
    gain = np.float32(rng.uniform(0.5, 1.1) if placing.decal else rng.uniform(0.95, 1.1))
    angle_deg = placing.angle_deg + (rng.normal(0, 5) if placing.decal or rng.random() < 0.2 else 0.0)
    slant = rng.uniform((0.7, -0.25, -0.25, 0.7), (1, 0.25, 0.25, 1)).reshape(2, 2) if placing.decal else None
    tint = rng.uniform(-0.04, 0.02) + 0.02 * rng.standard_normal((3, side, side), np.float32)
    return view_of(image, letterbox, target, place, side, owner, (angle_deg, slant), (gain, tint))


def _window(
    rng: Generator, image: Image, target: Box, whole: Letterbox, zoom: float, sides: Sequence[int]
) -> tuple[Image, Box, Letterbox]:
    """The target and its surroundings, at `zoom` times their scale in the whole input."""
    gain = zoom * whole.scaled[1] / whole.frame[1]
    down = zoom * whole.scaled[0] / whole.frame[0]
    down = gain if abs(down / gain - 1) < 0.02 else down  # it differs where the frame is stretched
    rows, columns = (
        next((side for side in sides if 1.3 * length * gain <= side <= room), room)
        for length, room in zip((target.height, target.width), whole.padded, strict=True)
    )
    reach = width, height = min(round(columns / gain), whole.frame[1]), min(round(rows / down), whole.frame[0])
    corner = np.array(target.centre) + (rng.uniform(-0.1, 0.1, 2) - 0.5) * reach
    x, y = np.clip(corner, 0, np.subtract(whole.frame[::-1], reach)).astype(int).tolist()
    scaled = max(1, min(rows, round(height * down))), max(1, min(columns, round(width * gain)))
    seen = target.moved(-x, -y).intersection(Box(0, 0, width, height))
    return (
        image[y : y + height, x : x + width],
        seen,
        Letterbox((height, width), scaled, (rows, columns)),
    )
