"""The town in the thermal band. Each thing gets a twin whose colours are temperatures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from panda3d import core as p3d

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.sim import cars, textures
from ad_yolo_ros.sim.mesh import texture

LOWEST_C, RANGE_K = -25.0, 100.0
"""What black and white stand for."""
MATERIALS = {
    "Tarmac": (3.0, 16.0), "Ground": (-1.5, 7.0), "Building": (3.0, 9.0), "Tree": (0.5, 1.5), "Lamp": (-1.0, 6.0),
    "Clutter": (-1.0, 13.0), "Truck": (1.0, 11.0), "Car": (-0.5, 13.0),
}  # fmt: skip
"""Kelvin above the air: at night, and what full sun adds if it is black."""


def celsius(rendered: Image) -> NDArray[np.float32]:
    return rendered[..., 1] * np.float32(RANGE_K / 255) + np.float32(LOWEST_C)


def _code(temperature_c: Any) -> Any:
    return np.clip((np.asarray(temperature_c) - LOWEST_C) / RANGE_K, 0, 1)


@dataclass(frozen=True)
class Weather:
    """`sun` is 0 at night, which is half of the time."""

    air_c: float
    sun: float

    @classmethod
    def draw(cls, rng: Generator) -> Weather:
        sun = rng.uniform(0.3, 1) * (rng.random() < 0.5)
        return cls(rng.uniform(0, 18) + 8 * sun, sun)

    def surface(self, kind: str, albedo: Any) -> Any:
        """Dark paint takes more of the sun. At night it shows faintly, as materials differ in emissivity."""
        if kind == "Sky":
            return self.air_c - 4 - 9 * np.clip(2.5 * albedo - 1, 0, 1)
        if kind == "Person":
            return 0.45 * self.air_c + 15 + 6 * albedo
        night, sunlit = MATERIALS[kind]
        return self.air_c + night + (sunlit * self.sun + 3) * (1 - albedo) - 1.5


def thermal_twin(node: Any, kind: str, weather: Weather, rng: Generator, running: bool) -> Any:
    """A vehicle that is `running` has a hot engine, exhaust and tyres. A parked one has cooled, more or less."""
    twin, shape = node.copy_to(p3d.NodePath()), node.get_python_tag("shape")
    twin.clear_transform()
    offset_k = rng.normal(0, 0.3 if kind in ("Sky", "Tarmac", "Ground") else 1.5)
    work = (rng.uniform(0.7, 1) if running else rng.uniform(0, 0.8)) if kind in ("Car", "Truck") else 0.0
    for part in (twin, *twin.find_all_matches("**/+GeomNode")):
        skin = part.get_texture()
        if skin:
            albedo = np.frombuffer(skin.get_ram_image(), np.uint8).reshape(skin.get_y_size(), -1, 3).mean(axis=2) / 255
            heat = weather.surface(kind, albedo) + offset_k
            if shape:
                heat = _on_car(heat, shape, weather, work)
            part.set_texture(texture(textures.pixels(np.dstack([_code(heat)] * 3))), 1)
        data = part.node().modify_geom(0).modify_vertex_data().modify_array_handle(0)
        vertices = np.frombuffer(data.get_data(), np.float32).reshape(-1, 12).copy()
        albedo, height_m, up = vertices[:, 6:9].mean(axis=1), vertices[:, 2], np.clip(vertices[:, 5], 0, 1)
        running_gear = (albedo < 0.21) & (height_m < 1)
        bare = _code(weather.surface(kind, albedo) + offset_k + 14 * work * running_gear)
        # A top faces the sun by day, and the cold sky by night.
        facing = 1 - 0.05 * (weather.sun * (1 - up) if weather.sun else 0.8 * up)
        level = (1 if skin else bare) * (1 if kind in ("Sky", "Tarmac", "Ground") else facing)
        vertices[:, 6:9] = np.reshape(level, (-1, 1))
        data.set_data(vertices.tobytes())
    twin.set_light_off(1)
    return twin


def _on_car(paint_c: Any, shape: cars.Shape, weather: Weather, work: float) -> Any:
    """The body is metal, and evens out. Glass mirrors the sky, and engine, wheel arches and exhaust glow."""
    glow = np.zeros((cars.SKIN_PX, cars.SKIN_PX, 3), np.uint8)
    side, top, rear, front = cars.views(glow, shape)
    nose_m, screen_m = shape.length_m / 2, (shape.glass[3] - 0.5) * shape.length_m
    top.bar(screen_m + 0.1, -0.6, nose_m - 0.1, 0.6, (0.55,) * 3)
    side.bar(screen_m, cars.FLOOR_M, nose_m, shape.belt_m - 0.15, (0.3,) * 3)
    for axle in cars.AXLES:
        side.disc(axle * shape.length_m, shape.wheel_m, shape.wheel_m + 0.1, (0.7,) * 3)
    front.bar(-0.5, 0.3, 0.5, shape.belt_m - 0.28, (0.9,) * 3)
    rear.bar(-0.8, cars.FLOOR_M, 0.8, 0.42, (0.35,) * 3)
    rear.disc(0.5, 0.33, 0.13, (1.0,) * 3)
    glass = np.zeros_like(glow)
    cars.paint_windows(*cars.views(glass, shape)[:2], shape, np.ones(3))
    body_c = 0.6 * np.median(paint_c) + 0.4 * paint_c + 2 * work
    heat = np.where(glass[..., 0] > 127, weather.air_c - 3 + 4 * weather.sun, body_c)
    return heat + 22 * work * cv2.GaussianBlur(glow[..., 0] / 255, (0, 0), 3)
