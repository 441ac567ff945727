"""The vehicle's command topic, as Twist or TwistStamped."""

from __future__ import annotations

from typing import Any

from geometry_msgs.msg import Twist, TwistStamped

from ad_yolo_ros.config.run import RunSettings
from ad_yolo_ros.core.frames import Command
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import StageNode


def message_type(settings: RunSettings) -> Any:
    return TwistStamped if settings.cmd_vel_stamped else Twist


class CmdVel:
    def __init__(self, node: StageNode) -> None:
        self._node = node
        self.publisher = node.create_publisher(message_type(node.settings), node.settings.cmd_vel_topic, 10)

    def send(self, command: Command) -> None:
        """The stamp is the present and not the frame's, because a base drops commands that look old."""
        message = convert.twist(command)
        if self._node.settings.cmd_vel_stamped:
            now_ns = self._node.get_clock().now().nanoseconds
            message = TwistStamped(header=convert.header(now_ns, "base_link"), twist=message)
        self.publisher.publish(message)
