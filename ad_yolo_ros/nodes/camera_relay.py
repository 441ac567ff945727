"""Takes frames from a camera's topic into the run, and holds the gate for a real vehicle."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Shot, Stamper
from ad_yolo_ros.data import messages
from ad_yolo_ros.nodes.base import spin
from ad_yolo_ros.nodes.source import SourceNode
from ad_yolo_ros.track.freshness import Freshness

KINDS = {f"sensor_msgs/msg/{kind.__name__}": kind for kind in (Image, CompressedImage, CameraInfo)}
CLOCK = "rosgraph_msgs/msg/Clock"
KINDS[CLOCK] = Clock
COMPLAIN_S, CLOCK_SILENT_S = 5.0, 1.0


class CameraRelay(SourceNode):
    def __init__(self) -> None:
        super().__init__("camera_relay")
        self._stamper = Stamper(self.settings.period_ns)
        self._freshness = Freshness(self.settings.use_sim_time)
        self._clock_s, self._clock_heard_s = 0.0, -math.inf
        self._info: CameraInfo | None = None
        self._uncalibrated = False
        self._heard = False
        self._info_topic = self.settings.camera_info_topic or messages.camera_info_topic(self.settings.source)
        self._subscribed: dict[str, tuple[object, Any]] = {}
        self.create_timer(0.2, self._follow_publishers)
        self.create_timer(COMPLAIN_S, self._complain)

    def _follow_publishers(self) -> None:
        self._match(self._info_topic, {"sensor_msgs/msg/CameraInfo"}, self._on_info)
        self._match("/clock", {CLOCK}, self._on_clock)
        self._match(self.settings.source, messages.IMAGE_TYPES, self._on_image)

    def _match(self, topic: str, kinds: set[str], callback: Callable[[Any], None]) -> None:
        """Best effort loses large frames, and reliable hears nothing from a best-effort camera; so match the camera.

        A driver may restart with other settings, and some publish their calibration only once.
        """
        if not (found := [each for each in self.get_publishers_info_by_topic(topic) if each.topic_type in kinds]):
            return
        kind, offers = KINDS[found[0].topic_type], [each.qos_profile for each in found]
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        kept = kind is CameraInfo and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        terms, subscription = self._subscribed.get(topic, (None, None))
        if terms != (kind, reliable, kept):
            if subscription:
                self.destroy_subscription(subscription)
            qos = QoSProfile(
                depth=1,
                reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if kept else DurabilityPolicy.VOLATILE,
            )
            self._subscribed[topic] = (kind, reliable, kept), self.create_subscription(kind, topic, callback, qos)

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message

    def _on_clock(self, message: Clock) -> None:
        self._clock_s, self._clock_heard_s = message.clock.sec + message.clock.nanosec / 1e9, time.monotonic()

    def _on_image(self, message: Image | CompressedImage) -> None:
        self._heard = True
        if not self.everyone_ready.is_set():
            return
        source, own_ns, now_s = self.settings.source, messages.stamp_ns(message), time.monotonic()
        stamp_ns = self._stamper(own_ns or self.get_clock().now().nanoseconds)
        try:
            frame = Frame(stamp_ns, messages.image_of(message, source))
        except UserError as error:  # one torn frame must not end a drive
            self.get_logger().warning(str(error), throttle_duration_sec=COMPLAIN_S)
            self.announce(stamp_ns)
            return
        clock_s = self._clock_s if now_s - self._clock_heard_s < CLOCK_SILENT_S else None
        fault = self._freshness.fault(own_ns, frame.image, now_s, clock_s)
        fault = fault and f"{source} does not show the present: {fault}"
        try:
            camera = self._info and messages.intrinsics_for(self._info, frame.size, source)
        except UserError as error:
            camera, fault = None, str(error)
        self._uncalibrated = camera is None
        self.publish_shot(Shot(frame, camera, frame_id=message.header.frame_id or topics.OPTICAL_FRAME), fault=fault)

    def _complain(self) -> None:
        if not self._heard:
            self.get_logger().warning(f"waiting for frames on {self.settings.source}: {self._why_silent()}")
        elif self._info is None or self._uncalibrated:
            self.get_logger().warning(
                f"no usable calibration on {self._info_topic}; the controller asks for no motion without it"
            )
        self._heard = False

    def _why_silent(self) -> str:
        if found := self.get_publishers_info_by_topic(self.settings.source):
            if not any(each.topic_type in messages.IMAGE_TYPES for each in found):
                return f"it carries {found[0].topic_type}, and not images"
            lossy = any(each.qos_profile.reliability != ReliabilityPolicy.RELIABLE for each in found)
            cause = ", or best effort loses it: large frames need larger DDS buffers, or compression" * lossy
            return f"{found[0].node_name} advertises it, and sends nothing{cause}"
        own = f"{self.get_namespace().rstrip('/')}/"
        others = [
            name
            for name, kinds in self.get_topic_names_and_types()
            if messages.IMAGE_TYPES & set(kinds) and not name.startswith(own) and self.count_publishers(name)
        ]
        hint = (
            f"there are images on {', '.join(sorted(others)[:8])}" if others else "check the driver and ROS_DOMAIN_ID"
        )
        return f"nothing publishes it; {hint}"


if __name__ == "__main__":
    spin(CameraRelay)
