"""Draws a town with Panda3D's software renderer: no GPU, screen or OpenGL."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import cv2
import numpy as np
from panda3d import core as p3d

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.data.thermal import sensed
from ad_yolo_ros.sim.heat import Weather, celsius, thermal_twin
from ad_yolo_ros.sim.mesh import Mesh
from ad_yolo_ros.sim.town import TARGET, Thing, Town

p3d.load_prc_file_data("", "notify-level error\ntd-ignore-mipmaps false\nsync-video false")

GROUND, SKY = "Ground", "Sky"
_SCENE, _SEGMENTS, _HEAT = map(p3d.BitMask32.bit, range(3))


def _place(node: Any, pose: Pose) -> None:
    node.set_pos_hpr(
        pose.y, pose.x, -pose.z, -math.degrees(pose.yaw), math.degrees(pose.pitch), math.degrees(pose.roll)
    )


def _flat(segment_id: int) -> Any:
    """Black for id 0, and a colour of its own for each other id."""
    code = segment_id * 149 % 512
    colour = p3d.LColor(*(((code >> shift & 7) * 36 + 0.5) / 256 for shift in (0, 3, 6)), 1)
    return p3d.RenderState.make(p3d.ColorAttrib.make_flat(colour), 10)


class Renderer:
    def __init__(self, width: int, height: int, fov_deg: float) -> None:
        self.width, self.height = width, height
        self._engine = p3d.GraphicsEngine.get_global_ptr()
        self._pipe = p3d.GraphicsPipeSelection.get_global_ptr().make_pipe("TinyOffscreenGraphicsPipe", "p3tinydisplay")
        properties = p3d.FrameBufferProperties()
        properties.set_rgb_color(True)
        properties.set_depth_bits(1)
        self._buffer = self._engine.make_output(
            self._pipe,
            "camera",
            0,
            properties,
            p3d.WindowProperties.size(width, height),
            p3d.GraphicsPipe.BF_refuse_window,
        )
        self._buffer.set_clear_color_active(True)
        self._buffer.set_clear_depth_active(True)
        self._buffer.set_clear_color((0, 0, 0, 1))
        self._pixels = p3d.Texture()
        self._buffer.add_render_texture(self._pixels, p3d.GraphicsOutput.RTM_copy_ram)
        self._region = self._buffer.make_display_region()
        self._lens = p3d.PerspectiveLens()
        self._lens.set_film_size(width, height)
        self._lens.set_near_far(0.8, 600)
        self.zoom(fov_deg)
        self._root: Any = None
        self._decal: Any = p3d.NodePath("no decal")

    def zoom(self, fov_deg: float) -> None:
        if not 1 <= fov_deg <= 170:
            raise ValueError("the field of view must be from 1 to 170 degrees")
        self.fov_deg = fov_deg
        self._lens.set_focal_length(self.width / 2 / math.tan(math.radians(fov_deg) / 2))

    def show(self, town: Town) -> None:
        if self._root is not None:
            # A root holds its lights and they hold the root, so without this no town would ever be freed.
            self._root.clear_light()
            self._root.node().remove_all_children()
            self._buffer.get_gsg().release_all_textures()
        self._town = town
        self._root = p3d.NodePath("town")
        self._ids: dict[str, int] = {}
        self._scene, self._segments = (self._root.attach_new_node(p3d.Camera(name, self._lens)) for name in "ab")
        self._scene.node().set_camera_mask(_SCENE)
        self._segments.node().set_camera_mask(_SEGMENTS)
        self._thermal: Any = None
        self._segments.node().set_tag_state_key("name")
        unlit = p3d.RenderState.make(p3d.TextureAttrib.make_all_off(), p3d.LightAttrib.make_all_off(), 10)
        self._segments.node().set_initial_state(unlit)

        ambient, sun = p3d.AmbientLight("sky"), p3d.DirectionalLight("sun")
        ambient.set_color((*town.ambient, 1))
        sun.set_color((*town.sun, 1))
        self._reach = np.array([math.sin(town.sun_azimuth), math.cos(town.sun_azimuth)]) / math.tan(town.sun_elevation)
        sun.set_direction(p3d.LVector3(*self._reach, -1).normalized())
        for light in (ambient, sun):
            self._root.set_light(self._root.attach_new_node(light))

        # Flat layers are painted in order, without depth, so that they cannot flicker.
        for order, (name, layer) in enumerate(((GROUND, town.ground), (SKY, town.sky), (GROUND, town.tarmac))):
            layer.reparent_to(self._root)
            layer.set_tag("name", name)
            self._paint_first(layer, order)
        town.sky.set_light_off()
        town.tarmac.hide(_SEGMENTS)
        self._shadows = self._root.attach_new_node("shadows")
        self._paint_first(self._shadows, 3)
        self._shadows.hide(_SEGMENTS)
        self._shadows.set_light_off()
        self._shadows.set_two_sided(True)
        self._shadows.set_transparency(p3d.TransparencyAttrib.M_alpha)
        self._arranged: list[object] = []
        self._cast: dict[str, tuple[Pose, Any]] = {}
        for thing in town.things.values():
            thing.node.reparent_to(self._root)
            thing.node.set_tag("name", thing.name)

    def put_decal(self, thing: Thing, node: Any) -> None:
        self._decal = node
        node.reparent_to(thing.node)
        node.hide(_SEGMENTS)

    def remove_decal(self) -> None:
        self._decal.detach_node()

    def scene(self, things: Iterable[Thing], camera: Pose, with_decal: bool = True) -> Image:
        (self._decal.show if with_decal else self._decal.hide)(_SCENE)
        # A slight blur stands in for the lens, and softens the renderer's stepped edges.
        return np.asarray(cv2.GaussianBlur(self._draw(things, self._scene, camera), (3, 3), 0.7), np.uint8)

    def thermal(self, things: Iterable[Thing], camera: Pose, moment: int) -> Image:
        if self._thermal is None:
            self._warm_up()
        self._shadows.set_alpha_scale(self._shade)
        rendered = self._draw(things, self._thermal, camera)
        self._shadows.clear_color_scale()
        return sensed(celsius(rendered), moment)

    def _warm_up(self) -> None:
        """Only when a thermal image is first asked for, so that colour runs do not pay for it."""
        town, rng = self._town, np.random.default_rng(self._town.heat_seed)
        weather = Weather.draw(rng)
        parts = [(town.ground, "Ground", False), (town.sky, "Sky", False), (town.tarmac, "Tarmac", False)]
        for name, thing in town.things.items():
            is_target = name == TARGET
            parts.append((thing.node, "Car" if is_target else name.partition("_")[0], is_target or thing.drives))
        for node, kind, running in parts:
            twin = thermal_twin(node, kind, weather, rng, running)
            twin.reparent_to(node)
            twin.hide(_SCENE | _SEGMENTS)
            node.hide(_HEAT)
            twin.show_through(_HEAT)
        self._shade = 0.14 * weather.sun
        self._thermal = self._root.attach_new_node(p3d.Camera("thermal", self._lens))
        self._thermal.node().set_camera_mask(_HEAT)

    def segmentation(self, things: Iterable[Thing], camera: Pose, ids: Mapping[str, int]) -> Image:
        for name, segment_id in ids.items():
            if self._ids.get(name) != segment_id:
                self._segments.node().set_tag_state(name, _flat(segment_id))
                self._ids[name] = segment_id
                if layer := {GROUND: self._town.ground, SKY: self._town.sky}.get(name):
                    (layer.show if segment_id % 512 else layer.hide)(
                        _SEGMENTS
                    )  # black on black, and most of the pixels
        return self._draw(things, self._segments, camera)

    @staticmethod
    def _paint_first(node: Any, order: int) -> None:
        node.set_bin("background", order)
        node.set_depth_write(False)
        node.set_depth_test(False)

    def _arrange(self, things: Iterable[Thing], camera: Pose) -> None:
        """Moving a node is dear, and most of the traffic is elsewhere on the ring, where it may lag behind."""
        things = list(things)
        view = [camera, self.fov_deg, *(thing.pose for thing in things)]
        if view == self._arranged:
            return
        self._arranged = view
        is_unseen = self._outside(camera)
        for thing in things:
            pose, shadow = self._cast.get(thing.name) or (None, self._shadow(thing))
            if pose is not thing.pose and not (pose and is_unseen(thing, pose) and is_unseen(thing, thing.pose)):
                _place(thing.node, thing.pose)
                _place(shadow, Pose(thing.pose.x, thing.pose.y, 0, thing.pose.yaw))
                self._lean(shadow.get_child(0), thing)
                self._cast[thing.name] = thing.pose, shadow

    def _draw(self, things: Iterable[Thing], eye: Any, camera: Pose) -> Image:
        self._arrange(things, camera)
        _place(eye, camera)
        self._town.sky.set_pos(camera.y, camera.x, 0)
        self._region.set_camera(eye)
        self._engine.render_frame()
        p3d.TransformState.garbage_collect()
        p3d.RenderState.garbage_collect()
        rows = np.frombuffer(self._pixels.get_ram_image(), np.uint8).reshape(self.height, self.width, 4)
        return np.asarray(cv2.flip(cv2.cvtColor(rows, cv2.COLOR_BGRA2BGR), 0), np.uint8)

    def _outside(self, camera: Pose) -> Callable[[Thing, Pose], bool]:
        """Whether a thing at a pose lies wholly left or right of the picture, with its shadow."""
        half = math.radians(self.fov_deg) / 2
        sides = (np.array([[-math.sin(half), way * math.cos(half), 0] for way in (-1, 1)]) @ camera.rotation.T).tolist()
        shadow_per_m = math.hypot(*self._reach)

        def is_unseen(thing: Thing, pose: Pose) -> bool:
            width, length, height = thing.size_m
            reach_m = (width + length) / 2 + height * (1 + shadow_per_m) + abs(pose.z) + 1
            x, y, z = pose.x - camera.x, pose.y - camera.y, pose.z - camera.z
            return any(north * x + east * y + down * z > reach_m for north, east, down in sides)

        return is_unseen

    def _shadow(self, thing: Thing) -> Any:
        """The sun's shadow as the first child, then the dark patch right underneath."""
        holder = self._shadows.attach_new_node(thing.name)
        angle = np.linspace(0, 2 * np.pi, 12, endpoint=False) + 0.26
        outline = np.stack([np.cos(angle), np.sin(angle), 0 * angle], axis=1)
        outline = np.sign(outline) * np.abs(outline) ** 0.35 * np.array(thing.size_m) / 2
        sunlit = float(self._town.sun.mean() / (self._town.sun + self._town.ambient).mean())
        for scale, darkness in ((1.0, sunlit * 0.85), (1.08, 0.25), (0.95, 0.55))[: 1 if thing.size_m[2] > 3.5 else 3]:
            layer = Mesh().face(outline * scale, (0.02, 0.02, 0.05)).node()
            layer.set_alpha_scale(darkness)
            layer.reparent_to(holder)
        return holder

    def _lean(self, shadow: Any, thing: Thing) -> None:
        (east, north), yaw = self._reach * min(thing.size_m[2], 6) * 0.4, thing.pose.yaw
        right, ahead = east * math.cos(yaw) - north * math.sin(yaw), east * math.sin(yaw) + north * math.cos(yaw)
        shadow.set_pos(right, ahead, 0)
        shadow.set_scale(1 + abs(right) / thing.size_m[0] * 1.5, 1 + abs(ahead) / thing.size_m[1] * 1.5, 1)
