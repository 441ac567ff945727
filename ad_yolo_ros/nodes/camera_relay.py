"""Takes frames from a camera's topic into the run, and holds the gate for a real vehicle."""

from __future__ import annotations

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from ad_yolo_ros.core.frames import Frame, Intrinsics, Shot, Stamper
from ad_yolo_ros.data import messages
from ad_yolo_ros.nodes.base import spin
from ad_yolo_ros.nodes.source import SourceNode

ANY_CAMERA = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class CameraRelay(SourceNode):
    def __init__(self) -> None:
        super().__init__("camera_relay")
        self._stamper = Stamper(self.settings.period_ns)
        self._camera: Intrinsics | None = None
        self._heard = False
        self._info_topic = self.settings.camera_info_topic or messages.camera_info_topic(self.settings.source)
        self.create_subscription(CameraInfo, self._info_topic, self._on_info, ANY_CAMERA)
        self._finding = self.create_timer(0.1, self._subscribe)
        self.create_timer(5.0, self._complain)

    def _subscribe(self) -> None:
        """Best effort loses large frames, and reliable hears nothing from a best-effort camera; so match the camera."""
        if cameras := self.get_publishers_info_by_topic(self.settings.source):
            reliable = all(camera.qos_profile.reliability == ReliabilityPolicy.RELIABLE for camera in cameras)
            kind = CompressedImage if cameras[0].topic_type.endswith("CompressedImage") else Image
            self.create_subscription(
                kind, self.settings.source, self._on_image, QoSProfile(depth=1) if reliable else ANY_CAMERA
            )
            self._finding.cancel()

    def _on_info(self, message: CameraInfo) -> None:
        self._camera = messages.intrinsics_of(message)

    def _on_image(self, message: Image | CompressedImage) -> None:
        self._heard = True
        if self.everyone_ready.is_set():
            stamp_ns = self._stamper(messages.stamp_ns(message) or self.get_clock().now().nanoseconds)
            self.publish_shot(Shot(Frame(stamp_ns, messages.image_of(message, self.settings.source)), self._camera))

    def _complain(self) -> None:
        if not self._heard:
            self.get_logger().warning(f"waiting for frames on {self.settings.source}")
        elif self._camera is None:
            self.get_logger().warning(
                f"no calibration on {self._info_topic}; the controller asks for no motion without it"
            )
        self._heard = False


if __name__ == "__main__":
    spin(CameraRelay)
