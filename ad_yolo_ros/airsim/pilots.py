"""Turns a body velocity into what an AirSim multirotor or car accepts."""

from __future__ import annotations

import math
import time
from typing import Protocol

import numpy as np

from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.airsim.rpc import CallRefused
from ad_yolo_ros.core.frames import Command

BRAKING_S = 4.0


class Pilot(Protocol):
    def prepare(self) -> None:
        """Makes a vehicle that has just been reset ready to move."""

    def sense(self) -> None:
        """Reads what `drive` needs to know. Called once a frame, so that `drive` never waits."""

    def drive(self, command: Command) -> None: ...

    def halt(self) -> None:
        """Stops the vehicle for good, and returns once the simulator has heard."""

    def hand_back(self) -> None:
        """Halts it, and releases API control. The simulator must be running."""


class MultirotorPilot:
    HOLD_S = 0.35
    """AirSim carries a command on for this long, even if the bridge dies."""

    def __init__(self, airsim: AirSim, z: float, period_s: float) -> None:
        self._airsim, self._z, self._period_s = airsim, z, period_s
        self._up_mps = 0.0

    def prepare(self) -> None:
        for tries_left in range(20, -1, -1):
            try:
                self._airsim.rpc.call("takeoff", 20.0, self._airsim.vehicle, extra_s=20)
                return
            except CallRefused as error:  # after a reset it first drops to the ground
                if not tries_left or "moving" not in str(error):
                    raise
                time.sleep(0.25)

    def sense(self) -> None:
        self._z -= self._up_mps * self._period_s

    def drive(self, command: Command) -> None:
        self._up_mps = command.up_mps
        self._airsim.fly(command.forward_mps, -command.left_mps, self._z, -math.degrees(command.yaw_rps), self.HOLD_S)

    def halt(self) -> None:
        self._airsim.rpc.call("cancelLastTask", self._airsim.vehicle)
        self._airsim.rpc.send("hover", self._airsim.vehicle)
        self._airsim.rpc.call("ping")

    def hand_back(self) -> None:
        self.halt()
        self._airsim.release_control()


class CarPilot:
    """AirSim's car has no velocity call, so this closes a speed loop around throttle and brake."""

    WHEELBASE_M = 2.7
    MAX_STEER_RAD = 0.6

    def __init__(self, airsim: AirSim) -> None:
        self._airsim = airsim
        self._speed_mps = 0.0

    def prepare(self) -> None:
        self._airsim.car_speed_mps()
        self.halt()

    def sense(self) -> None:
        self._speed_mps = self._airsim.car_speed_mps()

    def drive(self, command: Command) -> None:
        way = math.copysign(1, command.forward_mps)
        wanted_mps, speed_mps = abs(command.forward_mps), way * self._speed_mps
        wheel_rad = math.atan(-way * command.yaw_rps * self.WHEELBASE_M / max(speed_mps, 1.0))
        steering = float(np.clip(wheel_rad / self.MAX_STEER_RAD, -1, 1))
        if wanted_mps < 0.05 or speed_mps < -0.2:
            self._airsim.steer(0.0, steering, 1.0)
            return
        effort = 0.03 + 0.05 * wanted_mps + 0.5 * (wanted_mps - speed_mps)
        self._airsim.steer(way * float(np.clip(effort, 0, 1)), steering, float(np.clip(-0.6 * effort, 0, 1)))

    def halt(self) -> None:
        self._airsim.steer(0.0, 0.0, 1.0)
        self._airsim.rpc.call("ping")

    def hand_back(self) -> None:
        """Only once it stands, because the brake is ours to hold."""
        self.halt()
        deadline_s = time.monotonic() + BRAKING_S
        while abs(self._airsim.car_speed_mps()) > 0.05 and time.monotonic() < deadline_s:
            time.sleep(0.02)
        self._airsim.release_control()
