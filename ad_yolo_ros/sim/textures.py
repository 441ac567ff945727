"""Procedural textures for ground, road, walls, signs and sky. All are RGB, with row 0 at the bottom."""

from __future__ import annotations

import colorsys

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.sim.mesh import Colour

GROUNDS = ((0.30, 0.42, 0.18), (0.42, 0.46, 0.22), (0.58, 0.52, 0.36), (0.5, 0.5, 0.48), (0.85, 0.86, 0.9))
WALLS = (
    (0.62, 0.34, 0.27),
    (0.85, 0.8, 0.68),
    (0.7, 0.7, 0.72),
    (0.9, 0.88, 0.85),
    (0.5, 0.56, 0.62),
    (0.75, 0.6, 0.42),
)


def pixels(values: ArrayLike) -> Image:
    return np.clip(np.asarray(values) * 255, 0, 255).astype(np.uint8)


def any_colour(rng: Generator, saturation: tuple[float, float] = (0.2, 0.9)) -> Floats:
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(0.25, 0.9)))


def near(rng: Generator, choices: tuple[Colour, ...]) -> Floats:
    return np.clip(
        np.array(choices[rng.integers(len(choices))]) * rng.uniform(0.8, 1.1) + rng.normal(0, 0.015, 3), 0, 1
    )


def mottle(rng: Generator, side: int, cells: tuple[int, ...]) -> Floats:
    """Noise of about unit size that tiles, as side × side × 1."""
    total = np.zeros((side, side))
    for count in cells:
        step = side // count
        coarse = np.pad(rng.normal(size=(count, count)), 1, "wrap")
        total += cv2.resize(coarse, None, fx=step, fy=step)[step:-step, step:-step]
    return (total / np.sqrt(len(cells)))[..., None]


def rough(rng: Generator, colour: Colour, amount: float, side: int = 128) -> Image:
    return pixels(np.asarray(colour) * (1 + amount * mottle(rng, side, (4, 16, 32, side // 2, side))))


def road(
    rng: Generator, half_width_m: float, kerb_m: float, dashed_m: tuple[float, ...], solid_m: tuple[float, ...]
) -> Image:
    """Across the columns: pavement, kerb, lanes, kerb, pavement. The rows repeat along the road."""
    side = 512
    across = np.linspace(-half_width_m, half_width_m, side)
    image = rng.uniform(0.24, 0.52) * (1 + rng.normal(0, 0.015, 3)) * (1 + 0.07 * mottle(rng, side, (4, 16, 128, 512)))
    image *= (1 - rng.uniform(0, 0.07) * np.cos(across * 3.5))[:, None]
    for _ in range(rng.integers(5)):  # repairs
        row, column, length, width = rng.integers((0, 60, 30, 15), (400, 400, 120, 60))
        image[row : row + length, column : column + width] *= rng.uniform(0.7, 1.2)
    pavement = np.abs(across) > kerb_m
    image[:, pavement] *= rng.uniform(0.55, 0.75) / image.mean()
    image[::64, pavement] *= 0.8
    image[:, np.abs(np.abs(across) - kerb_m) < 0.07] *= 0.6
    paint = rng.uniform(0.7, 0.95)
    image[:, np.abs(np.abs(across) - kerb_m + 0.4) < 0.06] = paint
    for line_m in dashed_m:
        image[: side // 3, np.abs(across - line_m) < 0.07] = paint
    solid = np.abs(np.subtract.outer(across, solid_m)).min(axis=1) < 0.06
    image[:, solid] = (0.85, 0.7, 0.2) if rng.random() < 0.5 else paint
    return pixels(image)


def facade(rng: Generator) -> Image:
    """One storey with one window."""
    image = rough(rng, near(rng, WALLS), 0.05, 64)
    left, bottom, top = (int(v) for v in rng.integers((6, 12, 46), (22, 26, 58)))
    glass = np.array([0.2, 0.27, 0.34]) * np.linspace(0.5, rng.uniform(0.8, 1.8), top - bottom)[:, None, None]
    image[bottom:top, left:-left] = pixels(glass)
    frame = (int(rng.choice([50, 230])),) * 3
    cv2.rectangle(image, (left, bottom), (63 - left, top), frame, 1)
    if rng.random() < 0.6:
        cv2.line(image, (32, bottom), (32, top), frame, 1)
    return image


def poster(rng: Generator) -> Image:
    image = rough(rng, any_colour(rng), 0.04, 64)
    for _ in range(rng.integers(2, 7)):
        x, y, size = (int(v) for v in rng.integers((0, 0, 4), (64, 64, 22)))
        colour = pixels(any_colour(rng, (0, 1))).tolist()
        if rng.random() < 0.5:
            cv2.circle(image, (x, y), size, colour, -1, cv2.LINE_AA)
        else:
            cv2.rectangle(image, (x - size, y), (x + size, y + size // 2), colour, -1)
    word = "".join(rng.choice(list("AEKMORST0258"), 4))
    cv2.putText(image, word, (4, 36), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (int(rng.choice([15, 245])),) * 3, 2)
    return image[::-1].copy()


def panels(rng: Generator) -> Image:
    """Ribbed metal with a hatch or a label, for skips, kiosks and lorries."""
    image = rough(rng, any_colour(rng, (0, 0.8)), 0.06, 64)
    image[:, :: int(rng.integers(4, 33))] //= 2
    if rng.random() < 0.7:
        x, y, width, height = rng.integers((4, 16, 14, 8), (24, 40, 38, 20))
        image[y : y + height, x : x + width] = rng.choice([25, 60, 220])
    return image


def sky(rng: Generator) -> Image:
    """A panorama with wooded hills along its foot."""
    side = 256
    height = np.linspace(0, 1, side)[:, None, None]
    horizon = near(rng, ((0.85, 0.9, 0.97), (0.98, 0.85, 0.7), (0.85, 0.85, 0.86)))
    zenith = near(rng, ((0.3, 0.5, 0.9), (0.45, 0.62, 0.9), (0.6, 0.63, 0.68)))
    image = horizon + (zenith - horizon) * np.sqrt(height)
    cloud = np.clip(mottle(rng, side, (4, 8, 8, 32)) + rng.uniform(-1, 0.3), 0, 1) * 0.8
    image = image + (0.95 - image) * cloud
    hills = height < 0.05 + 0.02 * mottle(rng, side, (4, 8, 64))[:1]
    return pixels(np.where(hills, 0.45 * horizon + (0.08, 0.13, 0.1), image))
