"""Triangle meshes, built in NumPy and handed to Panda3D. Axes: x right, y forward, z up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from panda3d import core as p3d

from ad_yolo_ros.core.frames import Image

Colour = Sequence[float] | NDArray[np.float64]
"""Red, green and blue from 0 to 1."""
WHITE = (1.0, 1.0, 1.0)


def _vertex_format() -> Any:
    columns = p3d.GeomVertexArrayFormat()
    for name, count, kind in (
        ("vertex", 3, p3d.Geom.C_point),
        ("normal", 3, p3d.Geom.C_normal),
        ("color", 4, p3d.Geom.C_color),
        ("texcoord", 2, p3d.Geom.C_texcoord),
    ):
        columns.add_column(name, count, p3d.Geom.NT_float32, kind)
    return p3d.GeomVertexFormat.register_format(columns)


_FORMAT = _vertex_format()


def texture(rgb: Image) -> Any:
    """Sides must be powers of two. Row 0 is at v = 0."""
    made = p3d.Texture()
    made.setup_2d_texture(rgb.shape[1], rgb.shape[0], p3d.Texture.T_unsigned_byte, p3d.Texture.F_rgb)
    made.set_ram_image(np.ascontiguousarray(rgb[..., ::-1]).tobytes())
    made.set_minfilter(p3d.SamplerState.FT_nearest_mipmap_nearest)
    made.set_magfilter(p3d.SamplerState.FT_linear)
    return made


class Mesh:
    def __init__(self) -> None:
        self._vertices: list[NDArray[np.float32]] = []
        self._triangles: list[NDArray[np.int64]] = []
        self._count = 0

    def sheet(self, points: ArrayLike, colour: Colour = WHITE, uv: ArrayLike = 0.0) -> Mesh:
        """A smooth surface through rows × columns of points. Its front is (along a row) × (along a column)."""
        grid = np.asarray(points, float)
        rows, columns = grid.shape[:2]
        normals = np.cross(np.gradient(grid, axis=1), np.gradient(grid, axis=0))
        normals[..., 2] += 1e-9
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
        return self._add(grid, normals, colour, uv, corner + np.array([0, 1, columns + 1, 0, columns + 1, columns]))

    def face(self, points: ArrayLike, colour: Colour = WHITE, uv: ArrayLike = 0.0) -> Mesh:
        """A flat convex polygon, anticlockwise from its front."""
        ring = np.asarray(points, float)
        (ax, ay, az), (bx, by, bz) = ring[1] - ring[0], ring[len(ring) // 2 + (len(ring) < 5)] - ring[0]
        normal = np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx + 1e-9])
        fan = np.array([(0, i, i + 1) for i in range(1, len(ring) - 1)])
        return self._add(ring, normal / np.linalg.norm(normal), colour, uv, fan)

    def block(
        self,
        base: Sequence[float],
        size: Sequence[float],
        colour: Colour = WHITE,
        tile_m: float = 0.0,
        taper: float = 1.0,
    ) -> Mesh:
        """A box that stands on `base`. Each wall shows the texture once, or once every `tile_m`."""
        low = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)]) * np.array(size) / 2
        high = low * taper + (0, 0, size[2]) + base
        low = low + base
        for i in range(4):
            j = (i + 1) % 4
            across, up = (max(1, round(side / tile_m)) if tile_m else 1 for side in (size[i % 2], size[2]))
            self.face([low[i], low[j], high[j], high[i]], colour, [(0, 0), (across, 0), (across, up), (0, up)])
        return self.face(high, colour, 0.01)

    def turned(
        self, base: Sequence[float], outline: ArrayLike, colour: Colour = WHITE, sides: int = 8, lying: bool = False
    ) -> Mesh:
        """A (radius, height) outline turned about the z axis, or about the x axis if it is `lying`."""
        radius, height = np.asarray(outline, float).T[..., None]
        angle = np.linspace(0, 2 * np.pi, sides + 1)
        x, y, z = np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height)
        uv = np.stack(np.broadcast_arrays(angle / np.pi, height / 3), axis=-1)
        return self.sheet(np.stack((z, x, y) if lying else (x, y, z), axis=-1) + base, colour, uv)

    def ball(self, centre: Sequence[float], radius: float, colour: Colour = WHITE, stretch: float = 1.0) -> Mesh:
        angle = np.linspace(0.01, np.pi - 0.01, 6)
        return self.turned(centre, np.stack([np.sin(angle), -stretch * np.cos(angle)], axis=1) * radius, colour)

    def node(self, skin: Any = None) -> Any:
        data = p3d.GeomVertexData("mesh", _FORMAT, p3d.Geom.UH_static)
        data.modify_array_handle(0).set_data(np.concatenate(self._vertices).tobytes())
        triangles = p3d.GeomTriangles(p3d.Geom.UH_static)
        triangles.set_index_type(p3d.Geom.NT_uint32)
        triangles.modify_vertices().modify_handle().set_data(
            np.concatenate(self._triangles).astype(np.uint32).tobytes()
        )
        geometry = p3d.Geom(data)
        geometry.add_primitive(triangles)
        holder = p3d.GeomNode("mesh")
        holder.add_geom(geometry, p3d.RenderState.make(p3d.ColorAttrib.make_vertex()))
        path = p3d.NodePath(holder)
        if skin is not None:
            path.set_texture(skin)
        return path

    def _add(
        self, points: NDArray[Any], normals: ArrayLike, colour: Colour, uv: ArrayLike, order: NDArray[Any]
    ) -> Mesh:
        vertices = np.ones((*points.shape[:-1], 12), np.float32)
        vertices[..., 0:3], vertices[..., 3:6], vertices[..., 6:9], vertices[..., 10:] = points, normals, colour, uv
        self._vertices.append(vertices.reshape(-1, 12))
        self._triangles.append(order.ravel() + self._count)
        self._count += len(self._vertices[-1])
        return self
