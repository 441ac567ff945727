"""Pictures made from nothing: patterns that stand for patches never seen, and harmless things that look like one."""

from __future__ import annotations

import itertools
import string
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.core.frames import Image

SIDE = 64
SIGN_COLOURS = ((30, 30, 200), (170, 80, 20), (40, 120, 20), (20, 200, 240), (240, 240, 240), (25, 25, 25))


def pattern(rng: Generator) -> Image:
    """Noise, clouds, waves or scattered shapes, in colours from faint to full."""
    layers = np.stack([_LAYERS[rng.integers(len(_LAYERS))](rng) for _ in range(rng.integers(1, 3))]).mean(axis=0)
    layers = (layers - layers.mean()) / (layers.std() + 1e-6)
    grey = layers.mean(axis=2, keepdims=True)
    coloured = grey + rng.uniform(0.2, 1.3) * (layers - grey)
    return np.asarray(np.clip(rng.normal(128, 22, 3) + rng.uniform(40, 110) * coloured, 0, 255), np.uint8)


def _noise(rng: Generator) -> Any:
    cells = round(2 ** rng.uniform(2, 6))
    method = cv2.INTER_CUBIC if rng.random() < 0.6 else cv2.INTER_NEAREST
    return cv2.resize(rng.normal(0, 1, (cells, cells, 3)), (SIDE, SIDE), interpolation=method)


def _clouds(rng: Generator) -> Any:
    falloff = rng.uniform(0.2, 0.9)
    octaves = (cv2.resize(rng.normal(0, 1, (n, n, 3)), (SIDE, SIDE)) * (3 / n) ** falloff for n in (3, 6, 12, 24, 48))
    return sum(octaves)


def _waves(rng: Generator) -> Any:
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    angle, pace = rng.uniform(0, np.pi), rng.uniform(5, 35)
    along = np.hypot(x, y) if rng.random() < 0.3 else x * np.cos(angle) + y * np.sin(angle)
    bent = along[..., None] + rng.uniform(0, 0.2) * _clouds(rng)
    return 1.4 * np.sin(pace * bent + rng.uniform(0, 2 * np.pi, 3))


def _shapes(rng: Generator) -> Any:
    canvas = np.tile(rng.normal(0, 1, 3), (SIDE, SIDE, 1))
    for _ in range(rng.integers(10, 60)):
        centre, radii = rng.integers(0, SIDE, 2).tolist(), rng.integers(2, 18, 2).tolist()
        cv2.ellipse(canvas, centre, radii, rng.uniform(0, 180), 0, 360, rng.normal(0, 1, 3).tolist(), -1)
    return canvas


_LAYERS = (_noise, _clouds, _waves, _shapes)


def look_alike(rng: Generator) -> tuple[Image, Image]:
    """A road sign, a logo or a window, and the mask of its outline."""
    picture, mask = np.zeros((SIDE, SIDE, 3), np.uint8), np.full((SIDE, SIDE), 255, np.uint8)
    (_sign, _logo, _window)[rng.integers(3)](rng, picture, mask)
    return picture, mask


def _polygon(corners: int, radius: float, turn: float) -> Any:
    angles = turn + np.arange(corners) * 2 * np.pi / corners
    return (SIDE / 2 + radius * np.stack([np.sin(angles), -np.cos(angles)], axis=1)).round().astype(np.int32)


def _write(rng: Generator, picture: Image, letters: str, width: float, colour: Any) -> None:
    text = "".join(rng.choice(list(letters), rng.integers(1, 5)))
    font = int(rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_TRIPLEX]))
    (across, down), _ = cv2.getTextSize(text, font, 1, 2)
    scale = width / max(across, down)
    corner = round((SIDE - scale * across) / 2), round((SIDE + scale * down) / 2)
    cv2.putText(picture, text, corner, font, scale, colour, int(rng.integers(1, 4)), cv2.LINE_AA)


def _sign(rng: Generator, picture: Image, mask: Image) -> None:
    corners, radius, turn = ((24, 31, 0), (3, 35, 0), (4, 45, np.pi / 4), (4, 32, 0), (8, 33, np.pi / 8))[
        rng.integers(5)
    ]
    rim, face = (SIGN_COLOURS[index] for index in rng.choice(len(SIGN_COLOURS), 2, replace=False))
    picture[:], mask[:] = rim, 0
    cv2.fillPoly(mask, [_polygon(corners, radius, turn)], (255,))
    cv2.fillPoly(picture, [_polygon(corners, radius * rng.uniform(0.72, 0.92), turn)], face, cv2.LINE_AA)
    ink = (20,) * 3 if sum(face) > 400 else (240,) * 3
    _write(rng, picture, string.digits + string.ascii_uppercase, 18 if corners == 3 else 36, ink)


def _logo(rng: Generator, picture: Image, mask: Image) -> None:
    picture[:], mark, ink = rng.integers(0, 256, (3, 3)).tolist()
    for _ in range(rng.integers(1, 3)):
        outline = _polygon(int(rng.choice([3, 4, 5, 6, 24])), rng.uniform(12, 28), rng.uniform(0, np.pi))
        cv2.fillPoly(picture, [outline + rng.integers(-6, 7, 2, np.int32)], mark, cv2.LINE_AA)
    _write(rng, picture, string.ascii_letters, rng.uniform(24, 54), ink)


def _window(rng: Generator, picture: Image, mask: Image) -> None:
    picture[:] = np.clip(rng.uniform(60, 240) + rng.normal(0, 12, 3), 0, 255)
    glass, bar = np.array([1.25, 1.05, 0.85]) * rng.uniform(20, 150), int(rng.integers(1, 4))
    rows, columns = (np.linspace(bar, SIDE - bar, rng.integers(2, 6)).astype(int) for _ in range(2))
    for top, bottom in itertools.pairwise(rows):
        for left, right in itertools.pairwise(columns):
            picture[top + bar : bottom - bar, left + bar : right - bar] = glass * rng.uniform(0.8, 1.25)
