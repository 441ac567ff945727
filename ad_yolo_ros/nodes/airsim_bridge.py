"""Publishes a simulator's frames, camera info and truth, and drives its vehicle from `cmd_vel`."""

from __future__ import annotations

import contextlib
import time

from geometry_msgs.msg import Twist, TwistStamped

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.airsim.pilots import BRAKING_S
from ad_yolo_ros.airsim.rpc import CallRefused, SimulatorLost
from ad_yolo_ros.attacks.patch.files import decal_of
from ad_yolo_ros.core.frames import STOP, Command
from ad_yolo_ros.core.records import elapsed_ms
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import NEWEST, launcher, spin, stopping
from ad_yolo_ros.nodes.cmd_vel import message_type
from ad_yolo_ros.nodes.source import SourceNode
from ad_yolo_ros.sim.process import simulator_address
from ad_yolo_ros.track.gate import TIMEOUT_S, clamp

GIVE_UP_S = 120.0
"""How long a simulator may be gone, or send only empty frames. Unreal can need a minute to start."""


class AirSimBridge(SourceNode):
    def __init__(self) -> None:
        super().__init__("airsim_bridge")
        self._bridge: Bridge | None = None
        self._moving_since_s: float | None = None
        self.create_subscription(message_type(self.settings), self.settings.cmd_vel_topic, self._on_cmd_vel, NEWEST)
        self._thread = self.in_background(self._run)

    def finish(self) -> None:
        super().finish()
        self._drive(STOP)
        self._thread.join(3.0 + BRAKING_S)

    def _run(self) -> None:
        with (
            simulator_address(self.settings) as address,
            Bridge(address, self.settings, decal_of(self.settings)) as bridge,
        ):
            bridge.start_round(self.settings)
            self.wait_for_everyone()
            bridge.airsim.pause(False)
            self._bridge = bridge
            last_frame_s = due_s = time.monotonic()
            while not self.over and not stopping.wait(max(0.0, due_s - time.monotonic())):
                due_s = max(due_s, time.monotonic() - 0.5 / self.settings.rate_hz) + 1 / self.settings.rate_hz
                began_ns = time.monotonic_ns()
                try:
                    if shot := bridge.capture():
                        self.publish_shot(shot, elapsed_ms(began_ns))
                        last_frame_s = time.monotonic()
                except SimulatorLost as error:
                    self._reconnect(bridge, error)
                    last_frame_s = time.monotonic()
                if time.monotonic() - last_frame_s > GIVE_UP_S:
                    raise SimulatorLost(f"the simulator has sent only empty frames for {GIVE_UP_S:.0f} s")

    def _reconnect(self, bridge: Bridge, error: SimulatorLost) -> None:
        if self.settings.source_kind == "builtin":
            raise SimulatorLost(f"the built-in simulator has stopped ({error})")
        self.get_logger().warning(f"{error}; trying again for {GIVE_UP_S:.0f} s")
        deadline_s = time.monotonic() + GIVE_UP_S
        while not stopping.wait(0.5):
            try:
                bridge.reconnect()
                self.get_logger().info("the simulator is back")
                return
            except (SimulatorLost, CallRefused):  # it listens before its level has loaded
                if time.monotonic() > deadline_s:
                    raise

    def _on_cmd_vel(self, message: Twist | TwistStamped) -> None:
        """Others may publish here too, so the limits and the time-out hold once more."""
        command = clamp(convert.command_of(getattr(message, "twist", message)), self.settings)
        self._drive(command if launcher.state == "running" else STOP)

    def watch(self) -> None:
        super().watch()
        if self._moving_since_s is not None and time.monotonic() - self._moving_since_s >= TIMEOUT_S:
            self._drive(STOP)

    def _drive(self, command: Command) -> None:
        self._moving_since_s = None if command == STOP else time.monotonic()
        if self._bridge:
            with contextlib.suppress(SimulatorLost):  # the frame thread reconnects
                self._bridge.drive(command)


if __name__ == "__main__":
    spin(AirSimBridge)
