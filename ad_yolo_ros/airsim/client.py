"""The AirSim calls that the bridge uses, in whichever of the three dialects the server speaks."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass
from enum import Enum
from typing import Any

import cv2
import numpy as np

from ad_yolo_ros.airsim import structs
from ad_yolo_ros.airsim.rpc import Rpc, SimulatorLost
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Pose


class Dialect(Enum):
    AIRSIM = "AirSim 1.6 to 1.8, Colosseum up to 2.2"
    COLOSSEUM = "Colosseum 2.3"
    COSYS = "Cosys-AirSim"


@dataclass(frozen=True)
class Picture:
    """`camera` counts from the vehicle's start."""

    image: Image
    stamp_ns: int
    camera: Pose


class AirSim:
    """One vehicle and one of its cameras."""

    def __init__(self, address: tuple[str, int], vehicle: str = "", camera: str = "front_center") -> None:
        self._address, self.vehicle, self.camera = address, vehicle, camera
        self.connect()

    def connect(self) -> None:
        self.rpc = rpc = Rpc(self._address)
        self._paused, self._stepped_ns = False, 0
        self._held_ns: int | None = None
        vehicle = self.vehicle
        try:
            version = rpc.call("getServerVersion")
            vehicles = rpc.call("listVehicles")
            if not vehicles or (vehicle and vehicle not in vehicles):
                raise UserError(f"the simulator has no vehicle '{vehicle}'; it has: {', '.join(vehicles)}")
            self.vehicle = vehicle or vehicles[0]
            if version >= 3:
                self.dialect = Dialect.COSYS
            else:
                sends_maps = isinstance(rpc.call("simGetVehiclePose", self.vehicle), dict)
                self.dialect = Dialect.AIRSIM if sends_maps else Dialect.COLOSSEUM
            self.is_builtin = structs.BUILTIN_MARK in rpc.call("getSettingsString")
        except BaseException:
            rpc.close()
            raise
        self._external = () if self.dialect is Dialect.COSYS else (False,)

    def take_control(self) -> None:
        self.rpc.call("enableApiControl", True, self.vehicle)
        self.rpc.call("armDisarm", True, self.vehicle)

    def release_control(self) -> None:
        self.rpc.call("enableApiControl", False, self.vehicle)

    def has_control(self) -> bool:
        return bool(self.rpc.call("isApiControlEnabled", self.vehicle))

    def pause(self, paused: bool) -> None:
        self.rpc.call("simPause", paused)
        self._paused, self._held_ns = paused, None

    def scene_time_ns(self, stamp_ns: int) -> int:
        """A stamp, less the time spent paused. A car's clock is the wall's, and runs on while the scene stands."""
        if not self._paused:
            return stamp_ns
        if self._held_ns is None:
            self._held_ns = stamp_ns - self._stepped_ns
        return self._held_ns + self._stepped_ns

    def step(self, duration_s: float) -> None:
        self.rpc.call("simContinueForTime", duration_s, extra_s=duration_s)
        self._paused, self._stepped_ns = True, self._stepped_ns + round(duration_s * 1e9)
        deadline = time.monotonic() + 10 + 10 * duration_s
        while not self.rpc.call("simIsPaused"):  # for a car, the call above returns at once
            if time.monotonic() > deadline:
                raise SimulatorLost("the simulator did not pause again after a step")
            time.sleep(0.002)

    def pictures(self, *image_types: int) -> list[Picture] | None:
        """Images of one instant, or None if the simulator sent an empty one."""
        annotation = {"annotation_name": ""} if self.dialect is Dialect.COSYS else {}
        requests = [
            {"camera_name": self.camera, "image_type": kind, "pixels_as_float": False, "compress": False} | annotation
            for kind in image_types
        ]
        replies = self.rpc.call("simGetImages", self._wire(requests), self.vehicle, *self._external)
        pictures = []
        for reply in (structs.named(reply, structs.IMAGE_RESPONSE) for reply in replies):
            if (image := self._image(reply["image_data_uint8"], reply["width"], reply["height"])) is None:
                return None
            camera = structs.read_pose(
                {"position": reply["camera_position"], "orientation": reply["camera_orientation"]}
            )
            pictures.append(Picture(image, reply["time_stamp"], camera))
        return pictures if len(pictures) == len(requests) else None

    def _image(self, data: bytes, width: int, height: int) -> Any:
        """Three channels are BGR, but RGB in Cosys. Four are RGBA."""
        if min(width, height) <= 0 or len(data) <= 1 or len(data) % (width * height):
            return None
        image = np.frombuffer(data, np.uint8).reshape(height, width, -1)
        if image.shape[2] == 4:
            return cv2.cvtColor(image, cv2.COLOR_RGBA2BGR)
        if image.shape[2] != 3:
            raise UserError(f"camera '{self.camera}' sends {image.shape[2]} bytes a pixel; set it to 8-bit colour")
        return cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if self.dialect is Dialect.COSYS else image

    def fov_deg(self) -> float:
        return float(self._camera_info()["fov"])

    def camera_pose(self) -> Pose:
        """Counts from the vehicle's start."""
        return structs.read_pose(self._camera_info()["pose"])

    def _camera_info(self) -> Any:
        reply = self.rpc.call("simGetCameraInfo", self.camera, self.vehicle, *self._external)
        return structs.named(reply, structs.CAMERA_INFO)

    def zoom(self, fov_deg: float) -> None:
        self.rpc.call("simSetCameraFov", self.camera, fov_deg, self.vehicle, *self._external)

    def mount_camera(self, mount: Pose) -> None:
        """Counts from the camera's socket, which lies somewhere on the body."""
        self.rpc.call("simSetCameraPose", self.camera, self._wire(structs.pose(mount)), self.vehicle, *self._external)

    def vehicle_pose(self) -> Pose:
        """Counts from the vehicle's start, where an object's pose counts from the world's origin."""
        return structs.read_pose(structs.named(self.rpc.call("simGetVehiclePose", self.vehicle), structs.POSE))

    def place_vehicle(self, pose: Pose) -> None:
        self.rpc.call("simSetVehiclePose", self._wire(structs.pose(pose)), True, self.vehicle)

    def object_pose(self, name: str) -> Pose | None:
        in_ned = (True,) if self.dialect is Dialect.COSYS else ()
        pose = structs.read_pose(structs.named(self.rpc.call("simGetObjectPose", name, *in_ned), structs.POSE))
        return None if math.isnan(pose.x) else pose

    def place_object(self, name: str, pose: Pose) -> bool:
        return bool(self.rpc.call("simSetObjectPose", name, self._wire(structs.pose(pose)), True))

    def collided_since(self, stamp_ns: int) -> bool:
        """Each collision is told once."""
        last = structs.named(self.rpc.call("simGetCollisionInfo", self.vehicle), structs.COLLISION)
        return bool(last["has_collided"] and last["time_stamp"] >= stamp_ns)

    def objects(self) -> list[str]:
        return list(self.rpc.call("simListSceneObjects", ".*"))

    def set_segment(self, pattern: str, segment_id: int, extra_s: float = 0.0) -> bool:
        return bool(self.rpc.call("simSetSegmentationObjectID", pattern, segment_id, True, extra_s=30 + extra_s))

    def fly(self, ahead_mps: float, right_mps: float, z: float, yaw_dps: float, duration_s: float) -> None:
        yaw = self._wire({"is_rate": True, "yaw_or_rate": yaw_dps})
        self.rpc.send("moveByVelocityZBodyFrame", ahead_mps, right_mps, z, duration_s, 0, yaw, self.vehicle)

    def steer(self, throttle: float, steering: float, brake: float) -> None:
        controls = {
            "throttle": throttle,
            "steering": steering,
            "brake": brake,
            "handbrake": False,
            "is_manual_gear": throttle < 0,
            "manual_gear": -1 if throttle < 0 else 0,
            "gear_immediate": True,
        }
        self.rpc.send("setCarControls", self._wire(controls), self.vehicle)

    def car_speed_mps(self) -> float:
        return float(structs.named(self.rpc.call("getCarState", self.vehicle), structs.CAR_STATE)["speed"])

    def _wire(self, value: Any) -> Any:
        return structs.positional(value) if self.dialect is Dialect.COLOSSEUM else value
