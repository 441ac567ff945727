"""The followers: a velocity-controlled multirotor and a car with a bicycle model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ad_yolo_ros.core.pose import Floats, Pose

GRAVITY_MPS2 = 9.81
Goal = Callable[[Pose], tuple[Floats, float]]
"""From the present pose: the wanted world velocity and yaw rate."""


class Multirotor:
    LENGTH_M = WIDTH_M = 0.6
    CAMERA_SOCKET = Pose(0.3, 0, -0.15)
    RESPONSE_S = 0.35
    YAW_RESPONSE_S = 0.15
    MAX_ACCEL_MPS2 = 4.5
    GIMBAL_LEAK = 0.1
    """The share of the body's tilt that reaches the camera."""

    def __init__(self, pose: Pose) -> None:
        self.goal: Goal | None = None
        self.place(pose)

    def place(self, pose: Pose) -> None:
        self.pose = pose
        self.velocity = np.zeros(3)
        self.yaw_rate = 0.0
        self._accel = np.zeros(3)

    @property
    def camera_base(self) -> Pose:
        return replace(self.pose, pitch=self.pose.pitch * self.GIMBAL_LEAK, roll=self.pose.roll * self.GIMBAL_LEAK)

    def step(self, dt_s: float) -> None:
        velocity, yaw_rate = self.goal(self.pose) if self.goal else (np.zeros(3), 0.0)
        wanted = (velocity - self.velocity) / self.RESPONSE_S
        wanted *= min(1.0, self.MAX_ACCEL_MPS2 / (math.hypot(*wanted.tolist()) + 1e-9))
        self._accel += (wanted - self._accel) * min(1.0, dt_s / 0.08)  # it must tilt before it can accelerate
        self.velocity = self.velocity + self._accel * dt_s
        self.yaw_rate += (yaw_rate - self.yaw_rate) * dt_s / self.YAW_RESPONSE_S
        x, y, z = (self.pose.position + self.velocity * dt_s).tolist()
        if z >= 0:
            x, y, z = self.pose.x, self.pose.y, 0.0
            self.velocity = np.array([0, 0, min(self.velocity[2], 0.0)])
        yaw = self.pose.yaw + self.yaw_rate * dt_s
        north, east, _ = (self._accel + 0.12 * self.velocity).tolist()
        ahead, right = north * math.cos(yaw) + east * math.sin(yaw), east * math.cos(yaw) - north * math.sin(yaw)
        self.pose = Pose(x, y, z, yaw, -math.atan(ahead / GRAVITY_MPS2), math.atan(right / GRAVITY_MPS2))


class Car:
    """As in AirSim, the last controls hold for ever."""

    LENGTH_M, WIDTH_M = 4.4, 1.8
    CAMERA_SOCKET = Pose(2, 0, -1)
    """As on AirSim's car. A camera's pose is set relative to this."""
    WHEELBASE_M = 2.7
    MAX_STEER_RAD = 0.6
    ENGINE_MPS2 = 5.0
    BRAKE_MPS2 = 8.0
    DRAG_PER_S = 0.25

    def __init__(self, pose: Pose) -> None:
        self.throttle = self.steering = self.brake = 0.0
        self.place(pose)

    def place(self, pose: Pose) -> None:
        self.pose = replace(pose, z=0.0)
        self.speed = self.yaw_rate = self._wheel_rad = 0.0

    @property
    def velocity(self) -> Floats:
        return self.speed * np.array([math.cos(self.pose.yaw), math.sin(self.pose.yaw), 0])

    @property
    def camera_base(self) -> Pose:
        return self.pose

    def step(self, dt_s: float) -> None:
        speed = self.speed + (self.throttle * self.ENGINE_MPS2 - self.DRAG_PER_S * self.speed) * dt_s
        speed = math.copysign(max(0.0, abs(speed) - (self.brake * self.BRAKE_MPS2 + 0.15) * dt_s), speed)
        squat = 0.002 * (speed - self.speed) / dt_s
        self.speed = speed
        self._wheel_rad += (self.steering * self.MAX_STEER_RAD - self._wheel_rad) * dt_s / 0.15
        self.yaw_rate = speed * math.tan(self._wheel_rad) / self.WHEELBASE_M
        pose = self.pose.moved(self.velocity * dt_s)
        self.pose = replace(
            pose, yaw=pose.yaw + self.yaw_rate * dt_s, pitch=pose.pitch + (squat - pose.pitch) * dt_s / 0.25
        )
