"""Tells the vehicle to stop. The launcher runs this when the gate has died."""

from __future__ import annotations

import time

from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.airsim.pilots import CarPilot, MultirotorPilot
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import STOP
from ad_yolo_ros.nodes.base import StageNode, spin, stopping
from ad_yolo_ros.nodes.cmd_vel import CmdVel

HEARD_S, UNHEARD_S = 1.0, 5.0
"""How long it repeats the stop once something listens, and how long it waits for that."""


class EmergencyStop(StageNode):
    def __init__(self) -> None:
        super().__init__("emergency_stop")

    def finish(self) -> None:
        """Here, and not in a timer, so that a second Ctrl-C cannot cut it short."""
        settings = self.settings
        if settings.source_kind == "airsim":
            airsim = AirSim(settings.address, settings.vehicle_name)
            (CarPilot(airsim) if settings.vehicle_kind == "car" else MultirotorPilot(airsim, 0.0, 0.0)).hand_back()
            return
        cmd_vel = CmdVel(self)
        deadline_s, heard = time.monotonic() + UNHEARD_S, False
        while time.monotonic() < deadline_s:
            cmd_vel.send(STOP)
            if not heard and cmd_vel.publisher.get_subscription_count():
                deadline_s, heard = time.monotonic() + HEARD_S, True
            time.sleep(0.05)
        if not heard:
            raise UserError(f"nothing listens on {cmd_vel.publisher.topic_name}")


if __name__ == "__main__":
    stopping.set()
    spin(EmergencyStop)
