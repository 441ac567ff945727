"""Everything beside the cars: lorries, people, houses, trees and car-sized clutter."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator

from ad_yolo_ros.sim import textures
from ad_yolo_ros.sim.cars import BLACK, PAINTS, wheel
from ad_yolo_ros.sim.mesh import Mesh, texture

Prop = tuple[Any, tuple[float, float, float]]
"""A node, and its width, length and height."""
STEEL = (0.4, 0.41, 0.43)


def _joined(plain: Mesh, skinned: Mesh, skin: Any) -> Any:
    node = plain.node()
    skinned.node(skin).reparent_to(node)
    return node


def truck(rng: Generator) -> Prop:
    length, height = rng.uniform(6, 8), rng.uniform(2.8, 3.4)
    nose = length / 2 - 0.9
    plain = Mesh().block((0, 0, 0.45), (2.0, length, 0.45), BLACK)
    paint = textures.near(rng, PAINTS)
    plain.block((0, nose, 0.55), (2.2, 1.8, 1.05), paint)
    plain.block((0, nose, 1.6), (2.16, 1.76, 0.7), (0.12, 0.16, 0.2), taper=0.9)
    plain.block((0, nose, 2.3), (2.0, 1.62, 0.15), paint)
    for way in (-1, 1):
        plain.block((way * 0.85, -length / 2, 0.65), (0.3, 0.06, 0.15), (0.7, 0.05, 0.05))
        plain.block((way * 0.8, length / 2, 0.8), (0.35, 0.06, 0.2), (0.95, 0.95, 0.85))
        for axle in (nose, 1.4 - length / 2):
            wheel(plain, way * 1.03, axle, 0.47)
    load = Mesh().block((0, -0.95, 0.9), (2.3, length - 1.9, height - 0.9))
    skin = textures.poster(rng) if rng.random() < 0.4 else textures.panels(rng)
    return _joined(plain, load, texture(skin)), (2.3, length, height)


def person(rng: Generator) -> Prop:
    shirt, trousers = textures.any_colour(rng), textures.any_colour(rng) * 0.4
    skin = np.array([0.9, 0.7, 0.58]) * rng.uniform(0.4, 1)
    mesh = Mesh().turned((0, 0, 0.85), [(0.17, 0), (0.17, 0.25), (0.2, 0.55), (0.05, 0.65)], shirt)
    for way in (-1, 1):
        mesh.turned((way * 0.09, way * 0.07, 0), [(0.06, 0), (0.095, 0.9)], trousers, sides=5)
        mesh.turned((way * 0.24, -way * 0.05, 0.8), [(0.035, 0), (0.06, 0.62)], shirt, sides=5)
    mesh.ball((0, 0, 1.61), 0.1, skin, 1.2).ball((0, -0.02, 1.66), 0.1, (0.15, 0.1, 0.07))
    return mesh.node(), (0.55, 0.4, 1.75)


def building(rng: Generator) -> Prop:
    width, length, height = rng.uniform(7, 11), rng.uniform(8, 15), 3.0 * rng.integers(1, 5)
    roof = textures.near(rng, ((0.5, 0.25, 0.2), (0.3, 0.3, 0.33)))
    top = Mesh().block(
        (0, 0, height), (width + 0.6, length + 0.6, rng.uniform(0.3, 2.5)), roof, taper=rng.uniform(0.2, 1)
    )
    walls = Mesh().block((0, 0, 0), (width, length, height), tile_m=3)
    return _joined(top, walls, texture(textures.facade(rng))), (width, length, height)


def tree(rng: Generator, leaves: Any) -> Prop:
    radius, trunk = rng.uniform(1.1, 2), rng.uniform(1.8, 3)
    crown = Mesh()
    for x, y, z in rng.normal(0, radius * 0.35, (3, 3)):
        crown.ball((x, y, trunk + radius + z), radius * rng.uniform(0.7, 1), stretch=rng.uniform(0.9, 1.3))
    stem = Mesh().turned((0, 0, 0), [(0.22, 0), (0.13, trunk + 1)], (0.3, 0.22, 0.15), sides=5)
    return _joined(stem, crown, leaves), (radius * 1.5, radius * 1.5, trunk + 2 * radius)


def lamp(rng: Generator) -> Prop:
    height = rng.uniform(5, 7)
    mesh = Mesh().turned((0, 0, 0), [(0.09, 0), (0.05, height)], STEEL, sides=5)
    return mesh.block((0, 0, height), (1.2, 0.25, 0.12), STEEL).node(), (0.2, 0.2, height)


def clutter(rng: Generator, leaves: Any) -> Prop:
    """Things of a car's size and colours that are not cars, so that a detector cannot settle for a blob."""
    width, length, height = rng.uniform(1.4, 2.1), rng.uniform(2, 4.6), rng.uniform(1.1, 1.9)
    paint = textures.near(rng, PAINTS)
    plain, skinned, skin = Mesh(), Mesh(), texture(textures.panels(rng))
    kind = rng.integers(6)
    if kind == 0:  # a skip on castors
        skinned.block((0, 0, 0.2), (width, length, height - 0.2), taper=1.1)
        for x, y in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
            plain.block((x * width * 0.4, y * length * 0.4, 0), (0.2, 0.3, 0.2), BLACK)
    elif kind == 1:  # a kiosk with a dark band
        skinned.block((0, 0, 0), (width, length, height * 0.6))
        plain.block((0, 0, height * 0.6), (width * 0.9, length * 0.8, height * 0.35), (0.12, 0.15, 0.2), taper=0.85)
        plain.block((0, 0, height * 0.95), (width, length * 0.9, 0.1), paint)
    elif kind == 2:  # a tank on a plinth
        outline = [
            (0.01, -length / 2),
            (height * 0.45, 0.3 - length / 2),
            (height * 0.45, length / 2 - 0.3),
            (0.01, length / 2),
        ]
        plain.turned((0, 0, height * 0.55), outline, paint, sides=10, lying=True)
        width, length = length, width
        skinned.block((0, 0, 0), (width * 0.7, length * 0.6, 0.35))
    elif kind == 3:  # a hoarding
        skin, length = texture(textures.poster(rng)), 0.15
        skinned.block((0, 0, 0.6), (width, length, height))
        for way in (-1, 1):
            plain.block((way * width * 0.4, 0, 0), (0.1, 0.1, 0.6), STEEL)
    elif kind == 4:  # a hedge
        skin = leaves
        skinned.block((0, 0, 0.1), (width, length, height), tile_m=2, taper=0.8)
        plain.block((0, 0, 0), (width, length, 0.1), STEEL)
    else:  # a load under a tarpaulin
        plain.block((0, 0, 0.25), (width, length, height * 0.45), paint, taper=0.9)
        plain.block((0, -0.2, 0.25 + height * 0.45), (width * 0.9, length * 0.6, height * 0.4), paint, taper=0.6)
        skinned.block((0, 0, 0), (width, length, 0.25))
    return _joined(plain, skinned, skin), (width, length, height)
