"""A picture wrapped onto a vehicle's body, lit and seen like the paint around it."""

from __future__ import annotations

import itertools
import math
from typing import Any

import cv2
import numpy as np
from panda3d import core as p3d

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.sim.mesh import Mesh, texture
from ad_yolo_ros.sim.town import Thing

CELLS = 24
TEXTURE_PX = 128
LIFT_M = 0.04
"""Clear of the body, for the renderer's coarse depth buffer."""


def decal(thing: Thing, picture: Image, eye_m: Floats, ratio: float, offset: Floats, angle_deg: float) -> Any:
    """Thrown from `eye_m`, in the world, where it looks like a square with `ratio` of the vehicle's box.

    What would miss the body is cut off. The node is in the vehicle's own axes.
    """
    ahead, right, down = thing.pose.rotation.T @ (eye_m - thing.pose.position)
    eye, triangles = np.array([right, ahead, -down]), _triangles(thing.node)
    forward = _unit(np.array([0, 0, thing.size_m[2] / 2]) - eye)
    across = _unit(np.cross(forward, (0, 0, 1)))
    axes = np.array([across, np.cross(forward, across), forward])  # right, down and away, as the eye sees them
    seen = (triangles.reshape(-1, 3) - eye) @ axes.T
    flat = seen[:, :2] / seen[:, 2:]
    extent, middle = np.ptp(flat, axis=0), (flat.min(axis=0) + flat.max(axis=0)) / 2
    uv = np.stack(np.meshgrid(*[np.linspace(0, 1, CELLS + 1)] * 2), axis=-1)
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    square = (uv - 0.5) @ np.array([[cos, -sin], [sin, cos]]) * math.sqrt(ratio * extent.prod())
    rays = _unit(np.dstack([square + middle + offset * extent, np.ones(uv.shape[:2])]) @ axes)
    points = eye + rays * (_reach(eye, rays, triangles) - LIFT_M)[..., None]
    mesh, cells = Mesh(), 0
    for row, column in itertools.product(range(CELLS), repeat=2):
        cell = np.s_[row : row + 2, column : column + 2]
        if np.isfinite(points[cell]).all():
            mesh.sheet(points[cell][::-1], uv=uv[cell][::-1])
            cells += 1
    if not cells:
        raise ValueError("the decal misses the vehicle")
    node = mesh.node(texture(np.asarray(cv2.resize(picture, (TEXTURE_PX, TEXTURE_PX))[..., ::-1], np.uint8)))
    node.get_texture().set_wrap_u(p3d.SamplerState.WM_clamp)
    node.get_texture().set_wrap_v(p3d.SamplerState.WM_clamp)
    return node


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _triangles(node: Any) -> Floats:
    found = []
    for part in (node, *node.find_all_matches("**/+GeomNode").get_paths()[1:]):
        for geometry in part.node().get_geoms():
            vertices = np.frombuffer(geometry.get_vertex_data().get_array(0), np.float32).reshape(-1, 12)[:, :3]
            found.append(vertices[np.reshape(geometry.get_primitive(0).get_vertex_list(), (-1, 3))])
    return np.concatenate(found).astype(float)


def _reach(eye: Floats, rays: Floats, triangles: Floats) -> Floats:
    """How far each ray goes before it meets a triangle, or NaN. It does if it is on one side of all three edges."""
    corners = triangles - eye
    sides = np.einsum("...x,tex->...te", rays, np.cross(corners, np.roll(corners, -1, axis=1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.linalg.det(corners) / sides.sum(axis=-1)
    meets = ((sides >= 0).all(axis=-1) | (sides <= 0).all(axis=-1)) & (reach > 0)
    return np.asarray(np.fmin.reduce(np.where(meets, reach, np.nan), axis=-1))
