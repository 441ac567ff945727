"""Stops a moving vehicle whose gate has fallen silent.

The gate shares a process with the frames. A node that hangs while it holds a lock in Fast DDS's shared memory blocks
that process for seconds, so this one keeps clear of the other nodes.
"""

from __future__ import annotations

import contextlib
import math
import time

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.qos import qos_profile_sensor_data

from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.airsim.pilots import CarPilot
from ad_yolo_ros.airsim.rpc import CallRefused, SimulatorLost
from ad_yolo_ros.core.frames import STOP
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import StageNode, spin
from ad_yolo_ros.nodes.cmd_vel import CmdVel, message_type

SILENCE_S, TICK_S, REPEAT_S = 0.4, 0.025, 0.5
"""A gate that works is never silent for more than its time-out and one tick."""


class Watchdog(StageNode):
    def __init__(self) -> None:
        super().__init__("watchdog")
        self._due_s, self._braked = math.inf, False
        self._cmd_vel = CmdVel(self)
        # Best effort, or it would owe the gate acknowledgements.
        self.subscribe(message_type(self.settings), self.settings.cmd_vel_topic, self._heard, qos_profile_sensor_data)
        self.create_timer(TICK_S, self._watch)

    def _heard(self, message: Twist | TwistStamped) -> None:
        self._frames += 1
        if convert.command_of(getattr(message, "twist", message)) != STOP:
            self._due_s, self._braked = time.monotonic() + SILENCE_S, False
        elif not self._braked:  # after that, the stops are its own
            self._due_s = math.inf

    def _watch(self) -> None:
        if time.monotonic() < self._due_s:
            return
        if not self._braked and self.settings.source_kind == "airsim" and self.settings.vehicle_kind == "car":
            self._brake()  # first, as the bridge hears cmd_vel and can block it. A multirotor's command runs out.
        self._cmd_vel.send(STOP)
        self._braked = True
        if time.monotonic() > self._due_s + REPEAT_S:
            self._due_s = math.inf

    def _brake(self) -> None:
        with contextlib.suppress(SimulatorLost, CallRefused):
            airsim = AirSim(self.settings.address, self.settings.vehicle_name)
            with contextlib.closing(airsim.rpc):
                CarPilot(airsim).halt()


if __name__ == "__main__":
    spin(Watchdog)
