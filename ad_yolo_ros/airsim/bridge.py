"""Runs rounds of the following experiment in a simulator: sets the scene, takes frames, drives."""

from __future__ import annotations

import contextlib
import difflib
import math
from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from ad_yolo_ros.airsim import structs
from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.airsim.infrared import infrared
from ad_yolo_ros.airsim.pilots import CarPilot, MultirotorPilot, Pilot
from ad_yolo_ros.airsim.rpc import CallRefused, SimulatorLost
from ad_yolo_ros.airsim.target import check_target
from ad_yolo_ros.airsim.truth import TruthReader
from ad_yolo_ros.config.base import numbers
from ad_yolo_ros.config.source import SourceSettings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import STOP, Command, Frame, Image, Intrinsics, Shot, Stamper
from ad_yolo_ros.core.pose import Polyline, Pose

CAMERA_AHEAD_M = {"multirotor": 0.4, "car": 2.3}
"""Far enough forward to keep rotors and bonnet out of the picture."""
ASTRAY_M = 1.0
"""How far the target may be from where it was put. One with physics of its own settles a little."""


class Bridge:
    """With a `decal`, that picture is on the target from `patch_start_s`, and each shot has a clean twin."""

    def __init__(self, address: tuple[str, int], settings: SourceSettings, decal: Image | None = None) -> None:
        self._settings, self._decal = settings, decal
        self._truth = TruthReader(settings)
        self._stamper = Stamper(settings.period_ns)
        self._pilot: Pilot | None = None
        self._took_over = False
        self.airsim = AirSim(address, settings.vehicle_name, settings.camera_name)

    def __enter__(self) -> Bridge:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(SimulatorLost, CallRefused):
            pilot, self._pilot = self._pilot, None
            if pilot:
                pilot.halt()
            if self._took_over:
                self.airsim.pause(False)
            if pilot and self._settings.source_kind == "airsim":  # a simulator of our own ends with us
                pilot.hand_back()
        self.airsim.rpc.close()

    def check(self) -> None:
        """Finds what is wrong with the names and the route, and changes nothing."""
        self.target_pose()
        check_target(self._settings)
        self._read_route()
        self.airsim.fov_deg()
        if self._settings.placement == "decal" and not self.airsim.is_builtin:
            raise UserError("placement 'decal' needs the built-in simulator")

    def set_scene(self, settings: SourceSettings) -> None:
        """Resets the simulator for a round, labels its objects and mounts the camera."""
        check_target(settings)
        self._settings, self._pilot, self._took_over = settings, None, True
        airsim = self.airsim
        airsim.pause(False)
        if airsim.is_builtin:
            airsim.rpc.call("simLoadLevel", f"{settings.scenario}/{settings.seed}")
        airsim.rpc.call("reset")
        airsim.pause(True)
        airsim.step(0.05)  # AirSim moves a vehicle on its next tick
        self._rewind()
        airsim.zoom(settings.fov_deg)
        self._fov_deg = airsim.fov_deg()
        self._home = self.target_pose()
        self._route = self._read_route()
        self._start_ns: int | None = None
        self._try_moving_target()
        spawn = airsim.object_pose(airsim.vehicle)
        if spawn is None:
            raise UserError(f"the simulator gives no world pose for vehicle '{airsim.vehicle}'")
        self._spawn, self._origin = spawn, spawn.position - airsim.vehicle_pose().position
        airsim.mount_camera(Pose())
        self._socket = airsim.camera_pose().relative_to(airsim.vehicle_pose())
        self._truth.label_scene(airsim, self._aims_at_target())
        self.mount_camera(settings.camera_pitch_deg)

    def start_round(self, settings: SourceSettings) -> None:
        """Leaves the simulator paused, with the follower at rest at its start."""
        self.set_scene(settings)
        airsim = self.airsim
        start = self._on_vehicle(self._start_pose())
        is_car = settings.vehicle_kind == "car"
        pilot = CarPilot(airsim) if is_car else MultirotorPilot(airsim, start.z, 1 / settings.rate_hz)
        airsim.pause(False)
        airsim.take_control()
        try:
            pilot.prepare()
        except CallRefused as error:
            raise UserError(
                f"is '{airsim.vehicle}' a {settings.vehicle_kind}, as the scenario needs? {error}"
            ) from None
        airsim.pause(True)
        airsim.place_vehicle(start)
        pilot.drive(STOP)
        airsim.step(0.1)
        self._rewind()
        self._move_target(0.0)
        self._put_decal()
        self._pilot = pilot

    def reconnect(self) -> None:
        """After a stall the round goes on. A simulator that restarted has lost it, so it is set up again."""
        pilot, self._pilot = self._pilot, None
        self.airsim.rpc.close()
        self.airsim.connect()
        if pilot and self.airsim.has_control():
            self._pilot = pilot
        else:
            self._truth = TruthReader(self._settings)
            self.start_round(self._settings)
        self.airsim.pause(False)

    def capture(self) -> Shot | None:
        """A frame and its truth, or None if the simulator sent an empty image."""
        twin = () if self._decal is None else (structs.CLEAN_TWIN,)
        thermal, builtin = self._settings.camera == "thermal", self.airsim.is_builtin
        kind = structs.INFRARED if thermal and builtin else structs.SCENE
        pictures = self.airsim.pictures(kind, structs.SEGMENTATION, *twin)
        if pictures is None:
            return None
        scene, segmentation, *twins = pictures
        height, width = scene.image.shape[:2]
        if segmentation.image.shape != scene.image.shape:
            raise UserError(
                "scene and segmentation images differ in size; give ImageType 0 and 5 the same CaptureSettings"
            )
        intrinsics = Intrinsics.from_fov(width, height, self._fov_deg)
        target = self.target_pose()
        if self._route and self._settings.scenario != "drone-static":
            self._check_placed(target)
        truth = self._truth.read(segmentation.image, intrinsics, scene.camera.moved(self._origin), target)
        stamp_ns = self._stamper(self.airsim.scene_time_ns(scene.stamp_ns))
        if self._start_ns is None:
            self._start_ns, self._own_start_ns = stamp_ns, scene.stamp_ns
        if thermal and not builtin:
            masks = self._truth.masks(segmentation.image)
            scene = replace(scene, image=infrared(scene.image, masks, (stamp_ns - self._start_ns) // 1_000_000))
        truth = replace(truth, collided=self.airsim.collided_since(self._own_start_ns))
        self._move_target((stamp_ns - self._start_ns + self._settings.period_ns) / 1e9)
        if self._pilot:
            self._pilot.sense()
        clean = twins[0].image if twins else None
        early = clean is not None and stamp_ns - self._start_ns < round(self._settings.patch_start_s * 1e9)
        return Shot(Frame(stamp_ns, twins[0].image if early else scene.image), intrinsics, truth, clean)

    def capture_paused(self) -> Shot:
        for _ in range(50):
            if shot := self.capture():
                return shot
        raise SimulatorLost("the simulator sent 50 empty images in a row")

    def drive(self, command: Command) -> None:
        if pilot := self._pilot:
            pilot.drive(command)

    def target_pose(self) -> Pose:
        name = self._settings.target_object
        pose = self.airsim.object_pose(name)
        if pose is None:
            names = self.airsim.objects()
            likely = [n for n in names if any(word in n.lower() for word in ("car", "vehicle", "suv", "truck"))]
            candidates = list(
                dict.fromkeys(difflib.get_close_matches(name, names, 5) + sorted(likely) or sorted(names))
            )
            more = f" and {len(candidates) - 30} more" if len(candidates) > 30 else ""
            raise UserError(
                f"the simulator has no target_object '{name}'; candidates: {', '.join(candidates[:30])}{more}"
            )
        return pose

    def mount_camera(self, pitch_deg: float, rise_m: float = 0.0) -> None:
        settings = self._settings
        camera_z = self._home.z - settings.camera_height_m
        z = camera_z - self._spawn.z if settings.vehicle_kind == "car" else 0.0
        on_body = Pose(CAMERA_AHEAD_M[settings.vehicle_kind], 0, z - rise_m, pitch=-math.radians(pitch_deg))
        self.airsim.mount_camera(on_body.relative_to(self._socket))

    def _aims_at_target(self) -> Iterator[None]:
        """Points the camera at the target from above, then from each side, in case something is in the way."""
        settings, target = self._settings, self.target_pose()
        socket = self.airsim.vehicle_pose().moved(self._origin).carrying(self._socket)
        for turn_deg, pitch_deg in ((0, 70), (0, 10), (90, 10), (180, 10), (270, 10)):
            yaw, pitch = target.yaw + math.radians(turn_deg), -math.radians(pitch_deg)
            middle = Pose(target.x, target.y, target.z - settings.target_height_m / 2, yaw, pitch)
            self.airsim.mount_camera(middle.carrying(Pose(-settings.target_length_m - 4)).relative_to(socket))
            yield

    def put_camera(self, north: float, east: float, yaw: float) -> None:
        self.airsim.place_vehicle(self._on_vehicle(Pose(north, east, 0, yaw)))

    def _on_vehicle(self, camera: Pose) -> Pose:
        """The vehicle pose, counted from its spawn point, that puts the camera over this world pose."""
        settings = self._settings
        z = self._spawn.z if settings.vehicle_kind == "car" else self._home.z - settings.camera_height_m
        return replace(camera, z=z).carrying(Pose(-CAMERA_AHEAD_M[settings.vehicle_kind])).moved(-self._origin)

    def _start_pose(self) -> Pose:
        if self._settings.start_pose:
            north, east, yaw_deg = numbers(self._settings.start_pose, 3)[0]
            return Pose(north, east, 0, math.radians(yaw_deg))
        target = self._route.pose(0) if self._route and self._route.length_m else self.target_pose()
        yaw = (
            target.yaw
            if self._route and self._route.length_m
            else math.atan2(target.y - self._spawn.y, target.x - self._spawn.x)
        )
        return Pose(target.x, target.y, 0, yaw).carrying(Pose(-2 * self._settings.distance_m))

    def _read_route(self) -> Polyline | None:
        points = numbers(self._settings.route, 2, several=True)
        moving = self._settings.scenario != "drone-static"
        if moving and len(points) < 2 and (points or not self.airsim.is_builtin):
            raise UserError(
                f"scenario {self._settings.scenario} needs a route of two or more points, such as route:='20,0;110,0'"
            )
        return Polyline(np.array(points)) if points else None

    def _move_target(self, time_s: float) -> None:
        if self._route:
            speed_mps = 0 if self._settings.scenario == "drone-static" else self._settings.target_speed_mps
            along_m = speed_mps * (time_s - 2 * (1 - math.exp(-time_s / 2)))  # it pulls away from rest
            self._placed = replace(self._route.pose(along_m), z=self._home.z)
            self.airsim.place_object(self._settings.target_object, self._placed)

    def _try_moving_target(self) -> None:
        """Leaves it at the start of its route. That may be where it is parked, so a moving one is first put aside."""
        if self._route and self._settings.scenario != "drone-static":
            self._placed = self._home.carrying(Pose(2 * ASTRAY_M))
            accepted = self.airsim.place_object(self._settings.target_object, self._placed)
            self._check_placed(self.target_pose() if accepted else self._home)
        if self._route:
            self._move_target(0.0)
            self._check_placed(self.target_pose())

    def _check_placed(self, target: Pose) -> None:
        if math.hypot(target.x - self._placed.x, target.y - self._placed.y) > ASTRAY_M:
            raise UserError(
                f"target_object '{self._settings.target_object}' does not go where the route puts it; choose an "
                "actor that is Movable in Unreal, and that nothing else moves"
            )

    def _put_decal(self) -> None:
        """So that it looks like the flat patch from where the follower will hold its distance."""
        if self._decal is not None:
            self.check()
            settings, target = self._settings, self.target_pose()
            eye = Pose(target.x, target.y, self._home.z - settings.camera_height_m, self._start_pose().yaw)
            self.airsim.rpc.call(
                "adYoloSetDecal", settings.target_object, cv2.imencode(".png", self._decal)[1].tobytes(),
                eye.carrying(Pose(-settings.distance_m)).position.tolist(), settings.patch_ratio, settings.offset,
                settings.patch_angle_deg,
            )  # fmt: skip

    def _rewind(self) -> None:
        if self.airsim.is_builtin:
            self.airsim.rpc.call("adYoloRewindTraffic")
