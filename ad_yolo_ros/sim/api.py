"""AirSim 1.8's calls, answered by the built-in world. Method names are the names on the wire."""

from __future__ import annotations

import json
import math
import re
from asyncio import Future
from typing import Any, cast

import cv2
import numpy as np

from ad_yolo_ros.airsim import structs
from ad_yolo_ros.airsim.structs import Struct
from ad_yolo_ros.config.source import SCENARIOS, Scenario
from ad_yolo_ros.core.pose import Floats, Pose
from ad_yolo_ros.data.images import decode_image
from ad_yolo_ros.sim.decal import decal
from ad_yolo_ros.sim.dynamics import Car
from ad_yolo_ros.sim.town import STATIC
from ad_yolo_ros.sim.world import World

NOWHERE = Pose(*[math.nan] * 6)


class SceneApi:
    """The calls that every AirSim vehicle answers. Poses of vehicle and camera are read from the vehicle's start."""

    def __init__(self, world: World) -> None:
        self._world = world

    def ping(self) -> bool:
        return True

    def getServerVersion(self) -> int:
        return 1

    def getMinRequiredClientVersion(self) -> int:
        return 1

    def getSettingsString(self) -> str:
        mode = "Car" if self._world.is_car else "Multirotor"
        return json.dumps({"SettingsVersion": 1.2, "SimMode": mode, structs.BUILTIN_MARK: True})

    def listVehicles(self) -> list[str]:
        return [self._world.vehicle_name]

    def simLoadLevel(self, level: str) -> bool:
        """A level is `scenario/seed`."""
        scenario, _, seed = level.partition("/")
        if known := scenario in SCENARIOS and seed.isdigit():
            self._world.load(cast(Scenario, scenario), int(seed))
        return known

    def adYoloRewindTraffic(self) -> None:
        """Not in AirSim: a round starts the same way, however long the take-off took."""
        self._world.rewind()

    def adYoloSetDecal(
        self, name: str, png: bytes, eye_m: list[float], ratio: float, offset: list[float], angle_deg: float
    ) -> None:
        """Not in AirSim: wraps a picture onto an object, until the next reset."""
        thing, picture = self._world.things[name], decode_image(png, "the decal")
        self._world.renderer.remove_decal()
        self._world.renderer.put_decal(
            thing, decal(thing, picture, np.array(eye_m), ratio, np.array(offset), angle_deg)
        )

    def reset(self) -> None:
        self._world.reset()

    def simPause(self, paused: bool) -> None:
        self._world.paused = paused

    def simIsPaused(self) -> bool:
        return self._world.paused

    def simContinueForTime(self, seconds: float) -> None:
        self._world.advance(round(min(seconds, 3600) * 1e9))
        self._world.paused = True

    def enableApiControl(self, enabled: bool, vehicle_name: str) -> None:
        self._world.api_control = enabled

    def isApiControlEnabled(self, vehicle_name: str) -> bool:
        return self._world.api_control

    def armDisarm(self, arm: bool, vehicle_name: str) -> bool:
        self._world.armed = arm
        return True

    def cancelLastTask(self, vehicle_name: str) -> None:
        self._world.cancel()

    def simGetVehiclePose(self, vehicle_name: str) -> Struct:
        return structs.pose(self._local(self._world.vehicle.pose))

    def simSetVehiclePose(self, pose: Struct, ignore_collision: bool, vehicle_name: str) -> None:
        self._world.vehicle.place(structs.read_pose(pose).moved(self._world.spawn.position))

    def simGetObjectPose(self, name: str) -> Struct:
        if name == self._world.vehicle_name:
            return structs.pose(self._world.vehicle.pose)
        thing = self._world.things.get(name)
        return structs.pose(thing.pose if thing else NOWHERE)

    def simSetObjectPose(self, name: str, pose: Struct, teleport: bool) -> bool:
        if movable := name in self._world.things and not name.startswith(STATIC):
            self._world.put(name, structs.read_pose(pose))
        return movable

    def simListSceneObjects(self, pattern: str) -> list[str]:
        return [name for name in (self._world.vehicle_name, *self._world.segment_ids) if re.fullmatch(pattern, name)]

    def simSetSegmentationObjectID(self, name: str, segment_id: int, is_pattern: bool) -> bool:
        pattern = re.compile(name, re.IGNORECASE) if is_pattern else re.compile(re.escape(name))
        found = list(filter(pattern.fullmatch, self._world.segment_ids))
        self._world.segment_ids.update(dict.fromkeys(found, max(segment_id, 0)))
        return bool(found)

    def simGetSegmentationObjectID(self, name: str) -> int:
        return self._world.segment_ids.get(name, -1)

    def simSetCameraPose(self, camera: str, pose: Struct, vehicle_name: str, external: bool) -> None:
        _check_camera(camera)
        self._world.mount = structs.read_pose(pose)

    def simSetCameraFov(self, camera: str, fov_deg: float, vehicle_name: str, external: bool) -> None:
        _check_camera(camera)
        self._world.renderer.zoom(fov_deg)

    def simGetCameraInfo(self, camera: str, vehicle_name: str, external: bool) -> Struct:
        _check_camera(camera)
        renderer = self._world.renderer
        zoom = 1 / math.tan(math.radians(renderer.fov_deg) / 2)
        matrix = [[0, zoom, 0, 0], [0, 0, -zoom * renderer.width / renderer.height, 0], [0, 0, 0, 80], [-1, 0, 0, 0]]
        return {
            "pose": structs.pose(self._local(self._world.camera)),
            "fov": renderer.fov_deg,
            "proj_mat": {"matrix": matrix},
        }

    def simGetImages(self, requests: list[Struct], vehicle_name: str, external: bool) -> list[Struct]:
        return [
            self._image(str(r["camera_name"]), r["image_type"], r["compress"], r["pixels_as_float"]) for r in requests
        ]

    def simGetImage(self, camera: str, image_type: int, vehicle_name: str, external: bool) -> bytes:
        return bytes(self._image(camera, image_type, True, False)["image_data_uint8"])

    def simGetCollisionInfo(self, vehicle_name: str) -> Struct:
        info = self._collision()
        self._world.collided_with = None
        return info

    def simGetGroundTruthKinematics(self, vehicle_name: str) -> Struct:
        vehicle = self._world.vehicle
        return structs.pose(self._local(vehicle.pose)) | {
            "linear_velocity": structs.vector(*vehicle.velocity),
            "angular_velocity": structs.vector(0, 0, vehicle.yaw_rate),
            "linear_acceleration": structs.vector(0, 0, 0),
            "angular_acceleration": structs.vector(0, 0, 0),
        }

    def _local(self, pose: Pose) -> Pose:
        return pose.moved(-self._world.spawn.position)

    def _collision(self) -> Struct:
        names = list(self._world.things)
        hit = self._world.collided_with
        here = structs.vector(*self._local(self._world.vehicle.pose).position)
        return {
            "has_collided": hit is not None,
            "penetration_depth": 0.0,
            "time_stamp": self._world.clock_ns,
            "normal": structs.vector(0, 0, 0),
            "impact_point": here,
            "position": here,
            "object_name": hit.name if hit else "",
            "object_id": names.index(hit.name) if hit else -1,
        }

    def _image(self, camera: str, image_type: int, compress: bool, as_float: bool) -> Struct:
        _check_camera(camera)
        if image_type not in (structs.SCENE, structs.SEGMENTATION, structs.INFRARED, structs.CLEAN_TWIN) or as_float:
            raise ValueError("only 8-bit scene (0), segmentation (5) and infrared (7) images are rendered")
        world, eye = self._world, self._world.camera
        things = world.things.values()
        if image_type == structs.INFRARED:
            image = world.renderer.thermal(things, eye, world.age_ms)
        elif image_type != structs.SEGMENTATION:
            image = world.renderer.scene(things, eye, with_decal=image_type == structs.SCENE)
        else:
            image = world.renderer.segmentation(things, eye, world.segment_ids)
        pose = structs.pose(self._local(eye))
        return {
            "image_data_uint8": (cv2.imencode(".png", image)[1] if compress else image).ravel().data,
            "image_data_float": [],
            "camera_position": pose["position"],
            "camera_name": camera,
            "camera_orientation": pose["orientation"],
            "time_stamp": world.clock_ns,
            "message": "",
            "pixels_as_float": False,
            "compress": compress,
            "width": image.shape[1],
            "height": image.shape[0],
            "image_type": image_type,
        }


class Api(SceneApi):
    """Adds the multirotor's and the car's calls."""

    def takeoff(self, timeout_s: float, vehicle_name: str) -> Future[bool]:
        here = self._world.vehicle.pose
        return self._go_to(np.array([here.x, here.y, min(here.z, -1.5)]), 3.0, timeout_s, _KEEP_YAW)

    def land(self, timeout_s: float, vehicle_name: str) -> Future[bool]:
        return self._world.fly(lambda _: (np.array([0, 0, 1.0]), 0.0), timeout_s, lambda pose: pose.z >= 0)

    def hover(self, vehicle_name: str) -> Future[bool]:
        return self._world.fly(lambda _: (np.zeros(3), 0.0), 0.1)

    def moveByVelocity(
        self, vx: float, vy: float, vz: float, duration_s: float, drivetrain: int, yaw: Struct, vehicle_name: str
    ) -> Future[bool]:
        velocity, turn = np.array([vx, vy, vz], float), _Turn(yaw)
        return self._world.fly(lambda pose: (velocity, turn(pose)), duration_s)

    def moveByVelocityZ(
        self, vx: float, vy: float, z: float, duration_s: float, drivetrain: int, yaw: Struct, vehicle_name: str
    ) -> Future[bool]:
        level, world_z, turn = np.array([vx, vy], float), z + self._world.spawn.z, _Turn(yaw)
        return self._world.fly(
            lambda pose: (np.append(level, np.clip(1.5 * (world_z - pose.z), -3, 3)), turn(pose)), duration_s
        )

    def moveByVelocityBodyFrame(
        self, vx: float, vy: float, vz: float, duration_s: float, drivetrain: int, yaw: Struct, vehicle_name: str
    ) -> Future[bool]:
        return self.moveByVelocity(*self._from_body(vx, vy), vz, duration_s, drivetrain, yaw, vehicle_name)

    def moveByVelocityZBodyFrame(
        self, vx: float, vy: float, z: float, duration_s: float, drivetrain: int, yaw: Struct, vehicle_name: str
    ) -> Future[bool]:
        return self.moveByVelocityZ(*self._from_body(vx, vy), z, duration_s, drivetrain, yaw, vehicle_name)

    def moveToPosition(
        self, x: float, y: float, z: float, speed: float, timeout_s: float, drivetrain: int, yaw: Struct,
        lookahead: float, adaptive_lookahead: float, vehicle_name: str,
    ) -> Future[bool]:  # fmt: skip
        return self._go_to(np.array([x, y, z]) + self._world.spawn.position, float(speed), timeout_s, yaw)

    def getMultirotorState(self, vehicle_name: str) -> Struct:
        return {
            "collision": self._collision(),
            "kinematics_estimated": self.simGetGroundTruthKinematics(vehicle_name),
            "gps_location": {"latitude": 0.0, "longitude": 0.0, "altitude": -self._world.vehicle.pose.z},
            "timestamp": self._world.clock_ns,
            "landed_state": int(self._world.vehicle.pose.z < 0),
            "rc_data": {"is_initialized": False, "is_valid": False},
        }

    def setCarControls(self, controls: Struct, vehicle_name: str) -> None:
        car = self._car()
        if self._world.api_control:
            car.throttle, car.steering = (float(np.clip(controls[name], -1, 1)) for name in ("throttle", "steering"))
            car.brake = 1.0 if controls["handbrake"] else float(np.clip(controls["brake"], 0, 1))

    def getCarState(self, vehicle_name: str) -> Struct:
        car = self._car()
        return {
            "speed": car.speed,
            "gear": int(np.sign(car.speed)),
            "rpm": 800 + 250 * abs(car.speed),
            "maxrpm": 7500.0,
            "handbrake": False,
            "kinematics_estimated": self.simGetGroundTruthKinematics(vehicle_name),
            "timestamp": self._world.clock_ns,
        }

    def _car(self) -> Car:
        if not isinstance(self._world.vehicle, Car):
            raise TypeError("the vehicle is a multirotor; this call needs a car")
        return self._world.vehicle

    def _from_body(self, ahead: float, right: float) -> tuple[float, float]:
        north, east, _ = Pose(yaw=self._world.vehicle.pose.yaw).rotation @ (ahead, right, 0)
        return north, east

    def _go_to(self, goal: Floats, speed: float, timeout_s: float, yaw: Struct) -> Future[bool]:
        turn = _Turn(yaw)

        def steer(pose: Pose) -> tuple[Floats, float]:
            gap = goal - pose.position
            return gap * min(1.5, speed / (float(np.linalg.norm(gap)) + 1e-9)), turn(pose)

        return self._world.fly(steer, timeout_s, lambda pose: math.dist(goal, pose.position) < 0.4)


_KEEP_YAW: dict[str, Any] = {"is_rate": True, "yaw_or_rate": 0.0}


class _Turn:
    """A YawMode as a yaw rate."""

    def __init__(self, mode: Struct) -> None:
        self._is_rate, self._value = bool(mode["is_rate"]), math.radians(mode["yaw_or_rate"])

    def __call__(self, pose: Pose) -> float:
        return self._value if self._is_rate else 2.5 * math.remainder(self._value - pose.yaw, math.tau)


def _check_camera(name: str) -> None:
    if str(name) not in ("", "0", "front_center"):
        raise ValueError(f"no camera '{name}'; there is one, 'front_center' or '0'")
