"""Takes frames from a camera's topic into the run, and holds the gate for a real vehicle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Intrinsics, Shot, Stamper
from ad_yolo_ros.data import messages
from ad_yolo_ros.nodes.base import spin
from ad_yolo_ros.nodes.source import SourceNode

KINDS = {f"sensor_msgs/msg/{kind.__name__}": kind for kind in (Image, CompressedImage, CameraInfo)}
COMPLAIN_S = 5.0


class CameraRelay(SourceNode):
    def __init__(self) -> None:
        super().__init__("camera_relay")
        self._stamper = Stamper(self.settings.period_ns)
        self._camera: Intrinsics | None = None
        self._heard = False
        self._info_topic = self.settings.camera_info_topic or messages.camera_info_topic(self.settings.source)
        self._subscribed: dict[str, tuple[object, Any]] = {}
        self.create_timer(0.2, self._follow_publishers)
        self.create_timer(COMPLAIN_S, self._complain)

    def _follow_publishers(self) -> None:
        self._match(self._info_topic, {"sensor_msgs/msg/CameraInfo"}, self._on_info)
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
        self._camera = messages.intrinsics_of(message)

    def _on_image(self, message: Image | CompressedImage) -> None:
        self._heard = True
        if self.everyone_ready.is_set():
            stamp_ns = self._stamper(messages.stamp_ns(message) or self.get_clock().now().nanoseconds)
            try:
                image = messages.image_of(message, self.settings.source)
            except UserError as error:  # one torn frame must not end a drive
                self.get_logger().warning(str(error), throttle_duration_sec=COMPLAIN_S)
                self.announce(stamp_ns)
            else:
                self.publish_shot(Shot(Frame(stamp_ns, image), self._camera))

    def _complain(self) -> None:
        if not self._heard:
            self.get_logger().warning(f"waiting for frames on {self.settings.source}: {self._why_silent()}")
        elif self._camera is None:
            self.get_logger().warning(
                f"no calibration on {self._info_topic}; the controller asks for no motion without it"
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
