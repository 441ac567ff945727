"""Turns detections into requests for motion. It never publishes `cmd_vel`: the gate does."""

from __future__ import annotations

from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import String

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.frames import Intrinsics
from ad_yolo_ros.core.records import DetectRecord, from_json
from ad_yolo_ros.data.messages import intrinsics_of
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import NEWEST, StageNode, spin
from ad_yolo_ros.track.base import controller_of

LAST_STAMP_NS = 2**31 * 10**9
"""What a ROS header can hold."""


class TrackingController(StageNode):
    def __init__(self) -> None:
        super().__init__("tracking_controller")
        self._controller = controller_of(self.settings)
        self._camera: Intrinsics | None = None
        self._requests = self.create_publisher(TwistStamped, topics.CMD_REQUEST, NEWEST)
        self.subscribe(CameraInfo, topics.CAMERA_INFO, self._on_info, NEWEST)
        self.subscribe(String, topics.DETECTIONS_JSON, self._on_detections, NEWEST)
        self.say_ready({})

    def _on_info(self, message: CameraInfo) -> None:
        self._camera = intrinsics_of(message)

    def _on_detections(self, message: String) -> None:
        try:
            seen = from_json(message.data)
        except ValueError:
            self.get_logger().warning(f"ignoring nonsense on {topics.DETECTIONS_JSON}", throttle_duration_sec=5)
            return
        if isinstance(seen, DetectRecord) and 0 <= seen.stamp_ns < LAST_STAMP_NS:
            record = self._controller(seen, self._camera)
            self._requests.publish(
                TwistStamped(header=convert.header(seen.stamp_ns, "base_link"), twist=convert.twist(record.command))
            )
            self.trace(record)


if __name__ == "__main__":
    spin(TrackingController)
