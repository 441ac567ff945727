"""Cars: a body lofted from a side profile, with windows, lamps and trim painted on its skin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.sim import textures
from ad_yolo_ros.sim.mesh import Colour, Mesh, texture

PAINTS = (
    (0.95, 0.95, 0.95), (0.72, 0.74, 0.77), (0.42, 0.44, 0.47), (0.13, 0.13, 0.15),
    (0.7, 0.1, 0.1), (0.13, 0.25, 0.6), (0.75, 0.7, 0.58),
)  # fmt: skip
BLACK = (0.05, 0.05, 0.06)
FLOOR_M = 0.24
SKIN_PX = 256
AXLES = (-0.3, 0.31)
"""From the middle, as shares of the length."""


@dataclass(frozen=True)
class Shape:
    """`glass` holds where the rear window starts and ends, then the windscreen, as shares of the length."""

    length_m: float
    width_m: float
    height_m: float
    belt_m: float
    wheel_m: float
    glass: tuple[float, float, float, float]

    @classmethod
    def draw(cls, rng: Generator) -> Shape:
        length, height, belt, wheel, glass = (
            (4.6, 1.43, 0.97, 0.32, (0.13, 0.30, 0.57, 0.74)),  # saloon
            (4.0, 1.47, 0.97, 0.31, (0.04, 0.17, 0.57, 0.77)),  # hatchback
            (4.5, 1.66, 1.10, 0.36, (0.035, 0.13, 0.58, 0.73)),  # SUV
            (4.6, 1.48, 0.97, 0.32, (0.035, 0.14, 0.58, 0.74)),  # estate
            (4.4, 1.35, 0.93, 0.33, (0.09, 0.33, 0.53, 0.70)),  # coupé
        )[rng.integers(5)]
        tall = rng.uniform(0.96, 1.05)
        a, b, c, d = (np.array(glass) + rng.uniform(0, 0.02, 4)).tolist()
        return cls(
            length * rng.uniform(0.94, 1.05), rng.uniform(1.7, 1.92), height * tall, belt * tall, wheel, (a, b, c, d)
        )


class _View:
    """One part of the skin: a flat view of the car that is painted in metres."""

    def __init__(self, skin: Image, area: tuple[int, int, int, int], low: ArrayLike, high: ArrayLike) -> None:
        x, y, width, height = area
        self.pixels = skin[y : y + height, x : x + width]
        self._corner = np.array([x, y])
        self._low = np.asarray(low)
        self._scale = np.array([width - 4, height - 4]) / (np.asarray(high) - self._low)

    def _px(self, points: ArrayLike) -> Floats:
        return (np.asarray(points) - self._low) * self._scale + 2

    def uv(self, points: Floats) -> Floats:
        return (self._px(points) + self._corner) / SKIN_PX

    def fill(self, points: ArrayLike, colour: Colour) -> None:
        corners = ((self._px(points) - 0.5) * 16).astype(np.int32)
        cv2.fillPoly(self.pixels, [corners], textures.pixels(colour).tolist(), cv2.LINE_AA, 4)

    def bar(self, x1: float, y1: float, x2: float, y2: float, colour: Colour) -> None:
        self.fill([(x1, y1), (x2, y1), (x2, y2), (x1, y2)], colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        angle = np.linspace(0, 2 * np.pi, 16)
        self.fill(np.stack([x + radius * np.cos(angle), y + radius * np.sin(angle)], axis=1), colour)

    def shade(self, rows: list[float]) -> None:
        """Scales the brightness from the bottom row to the top, as curved paint mirrors road and sky."""
        gain = np.interp(np.linspace(0, 1, len(self.pixels)), np.linspace(0, 1, len(rows)), rows)[:, None, None]
        self.pixels[:] = np.clip(self.pixels * gain + 70 * np.maximum(gain - 1, 0), 0, 255)


def views(skin: Image, shape: Shape) -> tuple[_View, _View, _View, _View]:
    """Side, top, rear and front."""
    half_l, half_w = shape.length_m / 2, shape.width_m / 2
    return (
        _View(skin, (0, 0, 256, 80), (-half_l, FLOOR_M), (half_l, shape.height_m)),
        _View(skin, (0, 80, 256, 104), (-half_l, -half_w), (half_l, half_w)),
        _View(skin, (0, 184, 128, 72), (-half_w, FLOOR_M), (half_w, shape.belt_m + 0.1)),
        _View(skin, (128, 184, 128, 72), (-half_w, FLOOR_M), (half_w, shape.belt_m + 0.1)),
    )


def car(rng: Generator) -> tuple[Any, tuple[float, float, float]]:
    """A car of random shape and colour, and its width, length and height."""
    shape = Shape.draw(rng)
    paint = textures.near(rng, PAINTS) if rng.random() < 0.75 else textures.any_colour(rng, (0.4, 0.9))
    half_w = shape.width_m / 2
    skin = np.empty((SKIN_PX, SKIN_PX, 3), np.uint8)
    skin[:] = textures.pixels(paint)
    side, top, rear, front = views(skin, shape)
    glass = np.array([0.10, 0.13, 0.16]) * rng.uniform(0.5, 1.6)
    _paint_side(side, shape, paint, glass)
    _paint_top(rng, top, shape, paint, glass)
    _paint_rear(rng, rear, shape, paint)
    _paint_front(rng, front, shape)

    rings = _rings(shape)
    mirrored = (rings * (-1, 1, 1))[:, ::-1]
    whole = np.concatenate([rings, mirrored[:, 1:]], axis=1)
    body = Mesh()
    for part in (rings[1:-1, :5], mirrored[1:-1, -5:]):
        body.sheet(part[::-1], uv=side.uv(part[::-1, :, 1:]))
    body.sheet(whole[-2:0:-1, 4:-4], uv=top.uv(whole[-2:0:-1, 4:-4, 1::-1]))
    for view, end, cap in ((rear, whole[1::-1], whole[0]), (front, whole[:-3:-1], whole[-1, ::-1])):
        body.sheet(end, uv=view.uv(end[..., ::2]))
        body.face(cap, uv=view.uv(cap[:, ::2]))
    node = body.node(texture(skin))
    node.set_python_tag("shape", shape)

    trim = Mesh()
    for way in (-1, 1):
        for axle in AXLES:
            wheel(trim, way * (half_w - 0.1), axle * shape.length_m, shape.wheel_m)
        mirror = (way * (half_w + 0.03), (shape.glass[3] - 0.57) * shape.length_m, shape.belt_m + 0.02)
        trim.block(mirror, (0.2, 0.1, 0.12), paint * 0.6)
    trim.block((0, 0, 0.15), (shape.width_m - 0.3, shape.length_m * 0.85, 0.15), BLACK)
    fittings = trim.node()
    fittings.set_texture_off()
    fittings.reparent_to(node)
    return node, (shape.width_m, shape.length_m, shape.height_m)


def wheel(mesh: Mesh, x: float, y: float, radius: float) -> None:
    tyre = [(radius * 0.6, -0.12), (radius * 0.95, -0.12), (radius, 0), (radius * 0.95, 0.12), (radius * 0.6, 0.12)]
    mesh.turned((x, y, radius), tyre, BLACK, sides=12, lying=True)
    way = 1 if x > 0 else -1
    angle = way * np.linspace(0, 2 * np.pi, 15, endpoint=False)
    for out, reach, grey in ((0.121, 0.64, 0.2), (0.135, 0.58, 0.68)):
        rim = np.stack(
            [np.full(15, x + way * out), y + radius * reach * np.cos(angle), radius * (1 + reach * np.sin(angle))], 1
        )
        if grey < 0.5:
            mesh.face(rim, (grey,) * 3)
        else:
            for spoke in range(0, 15, 3):
                mesh.face([(x + way * out, y, radius), *rim[spoke : spoke + 3]], (grey,) * 3)


def _rings(shape: Shape) -> Floats:
    """Cross-sections of the right half, from tail to nose; each runs from the sill to the centre line."""
    a, b, c, d = shape.glass
    belt, roof = shape.belt_m, shape.height_m
    stations = (
        (0.0, belt - 0.16, 0.80), (0.025, belt + 0.02, 0.95), (a, belt + 0.06, 0.98),
        ((a + b) / 2, (belt + roof) / 2 + 0.04, 0.99), (b, roof - 0.04, 1.0), ((b + c) / 2, roof, 1.0),
        (c, roof - 0.04, 1.0), (d, belt + 0.03, 1.0), (0.87, belt - 0.05, 0.98), (0.96, belt - 0.16, 0.92),
        (1.0, belt - 0.32, 0.70),
    )  # fmt: skip
    rings = []
    for along, top, width in stations:
        half = shape.width_m / 2 * width
        shoulder = min(belt, top - 0.07)
        edge = half * 0.9 - (top - shoulder) * 0.42
        floor = FLOOR_M + (0.08 if along in (0, 1) else 0)
        outline = (
            (half * 0.93, floor), (half, floor + 0.14), (half, max(shoulder - 0.2, floor + 0.18)),
            (half * 0.94, shoulder), (edge, top - 0.035), (edge * 0.65, top - 0.005), (0, top + 0.01),
        )  # fmt: skip
        rings.append([(x, (along - 0.5) * shape.length_m, z) for x, z in outline])
    return np.array(rings)


def paint_windows(side: _View, top: _View, shape: Shape, glass: Floats) -> None:
    _side_windows(side, shape, glass)
    _screens(top, shape, glass)


def _side_windows(view: _View, shape: Shape, glass: Floats) -> None:
    a, b, c, d = (np.array(shape.glass) - 0.5) * shape.length_m
    belt, roof, middle = shape.belt_m, shape.height_m, (b + c) / 2 + 0.15
    view.fill(
        [
            (a + 0.35, belt + 0.03),
            (d - 0.2, belt),
            (c - 0.06, roof - 0.11),
            (middle, roof - 0.08),
            (b + 0.15, roof - 0.11),
        ],
        glass,
    )
    view.bar(middle - 0.04, belt, middle + 0.04, roof - 0.08, BLACK)


def _screens(view: _View, shape: Shape, glass: Floats) -> None:
    a, b, c, d = (np.array(shape.glass) - 0.5) * shape.length_m
    wide, narrow = _cabin(shape)
    for low, high in ((a + 0.03, b - 0.04), (d - 0.02, c + 0.04)):
        for share in np.linspace(0, 0.85, 6):  # the sky shows more towards the roof
            y, half = low + (high - low) * share, wide + (narrow - wide) * share
            view.fill([(y, -half), (high, -narrow), (high, narrow), (y, half)], glass * (1 + 1.3 * share))


def _cabin(shape: Shape) -> tuple[float, float]:
    """Half of its width at the belt, and at the roof."""
    wide = shape.width_m / 2 * 0.9 - 0.1
    return wide, wide + 0.05 - (shape.height_m - shape.belt_m) * 0.42


def _paint_side(view: _View, shape: Shape, paint: Floats, glass: Floats) -> None:
    _, b, c, d = (np.array(shape.glass) - 0.5) * shape.length_m
    belt, end, middle = shape.belt_m, shape.length_m / 2, (b + c) / 2 + 0.15
    view.shade([0.5, 0.8, 0.85, 0.95, 1.15, 1, 1, 1])
    _side_windows(view, shape, glass)
    for door in (middle, d - 0.15, middle - 0.95):
        view.bar(door, FLOOR_M + 0.1, door + 0.004, belt, paint * 0.55)
    for handle in (middle + 0.1, middle - 0.85):
        view.bar(handle, belt - 0.15, handle + 0.18, belt - 0.13, paint * 0.5)
    for axle in AXLES:
        view.disc(axle * shape.length_m, shape.wheel_m, shape.wheel_m + 0.06, BLACK)
    view.bar(-end, belt - 0.24, -end + 0.35, belt - 0.1, (0.65, 0.05, 0.05))
    view.bar(end - 0.45, belt - 0.32, end, belt - 0.22, (0.9, 0.9, 0.85))


def _paint_top(rng: Generator, view: _View, shape: Shape, paint: Floats, glass: Floats) -> None:
    _, b, c, d = (np.array(shape.glass) - 0.5) * shape.length_m
    wide, narrow = _cabin(shape)
    view.shade([0.8, 1.1, rng.uniform(0.95, 1.2), 1, rng.uniform(0.95, 1.2), 1.1, 0.8])
    _screens(view, shape, glass)
    view.bar(b - 0.06, -0.15, b - 0.04, 0.15, (0.5, 0.05, 0.05))
    if rng.random() < 0.3:
        view.bar(c - 0.65, -0.38, c - 0.2, 0.38, glass * 1.5)
    for way in (-1, 1):
        view.bar(b, way * narrow, c, way * (narrow - 0.01), paint * 0.45)
        view.bar(d, way * (wide - 0.05), shape.length_m / 2, way * (wide - 0.053), paint * 0.7)


def _paint_rear(rng: Generator, view: _View, shape: Shape, paint: Floats) -> None:
    half, belt = shape.width_m / 2, shape.belt_m
    view.shade([0.55, 0.7, 0.9, 1.15, 0.7, 0.85, 1, 1.15, 1.1])
    view.bar(-half, FLOOR_M, half, rng.uniform(0.36, 0.47), (0.09, 0.09, 0.1))
    view.bar(-half, 0.64, half, 0.642, paint * 0.45)
    inner, deep, slant = rng.uniform(0.36, 0.58), rng.uniform(0.12, 0.2), rng.uniform(0, 0.12)
    for way in (-1, 1):
        view.bar(way * 0.56, 0.64, way * 0.562, belt + 0.1, paint * 0.5)
        lamp = np.array(
            [(inner, belt - 0.14), (half, belt - 0.08), (half, belt - 0.1 - deep), (inner + slant, belt - 0.1 - deep)]
        )
        view.fill(lamp * (way, 1), (rng.uniform(0.55, 0.62), 0.04, 0.05))
        view.bar(way * (inner + 0.1), belt - 0.2, way * (inner + 0.24), belt - 0.18, (0.95, 0.6, 0.55))
        view.bar(way * 0.55, 0.48, way * 0.72, 0.5, (0.55, 0.06, 0.06))
    _paint_plate(rng, view, float(rng.choice([0.48, belt - 0.3])))
    view.disc(0, belt - 0.1, 0.035, (0.8, 0.8, 0.82))


def _paint_front(rng: Generator, view: _View, shape: Shape) -> None:
    half, belt = shape.width_m / 2, shape.belt_m
    view.shade([0.55, 0.8, 0.9, 1, 1.1, 1.1])
    view.bar(-0.55, 0.34, 0.55, 0.44, BLACK)
    grille = rng.uniform(0.3, 0.42)
    view.bar(-grille, belt - 0.44, grille, belt - 0.29, BLACK)
    for way in (-1, 1):
        lamp = np.array([(0.45, belt - 0.38), (half, belt - 0.35), (half, belt - 0.22), (0.5, belt - 0.27)])
        view.fill(lamp * (way, 1), (0.92, 0.93, 0.9))
        view.disc(way * 0.62, belt - 0.31, 0.04, (0.3, 0.32, 0.35))
    _paint_plate(rng, view, 0.41)


def _paint_plate(rng: Generator, view: _View, foot_m: float) -> None:
    view.bar(-0.28, foot_m - 0.01, 0.28, foot_m + 0.14, BLACK)
    view.bar(-0.25, foot_m, 0.25, foot_m + 0.11, (0.92, 0.92, 0.9) if rng.random() < 0.75 else (0.9, 0.78, 0.15))
    for x in np.linspace(-0.19, 0.17, 6):
        view.bar(x, foot_m + 0.035, x + rng.uniform(0.005, 0.02), foot_m + 0.075, (0.2, 0.2, 0.25))
