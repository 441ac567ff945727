"""Detects on the attacked frames. Setting `weights` swaps the model between two frames."""

from __future__ import annotations

import importlib
import importlib.util

from rcl_interfaces.msg import SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, String

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.boxes import PATCH_CLASS
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import NEWEST, RECENT, StageNode, spin
from ad_yolo_ros.score.draw import overlay


class DetectorNode(StageNode):
    executor_threads = 2
    """One for frames, and one on which the parameter service loads new weights meanwhile."""

    def __init__(self) -> None:
        super().__init__("detector", settable=("weights",))
        self._detector = Detector(self.settings.weights, self.settings)
        self.add_on_set_parameters_callback(self._on_parameters)
        self._json = self.create_publisher(String, topics.DETECTIONS_JSON, RECENT)
        self._alert = self.create_publisher(Bool, topics.PATCH_ALERT, RECENT)
        self._overlay = self.create_publisher(Image, topics.OVERLAY, NEWEST)
        self._vision = importlib.import_module("vision_msgs.msg") if importlib.util.find_spec("vision_msgs") else None
        if self._vision:
            self._detections = self.create_publisher(self._vision.Detection2DArray, topics.DETECTIONS, RECENT)
        self.create_subscription(
            Image, topics.ATTACKED, self._on_image, NEWEST, callback_group=MutuallyExclusiveCallbackGroup()
        )
        self.say_ready({self._json: ("tracking_controller",)})

    def _on_image(self, message: Image) -> None:
        frame = convert.frame_of(message)
        record = self._detector(frame)
        self._json.publish(self.trace(record))
        self._alert.publish(Bool(data=any(found.is_a(PATCH_CLASS) for found in record.detections)))
        if self._vision:
            self._detections.publish(convert.detection_array(self._vision, record))
        if self._overlay.get_subscription_count():
            self._overlay.publish(convert.image_message(Frame(frame.stamp_ns, overlay(frame.image, record.detections))))

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in (p for p in parameters if p.name == "weights"):
            try:
                self._detector = Detector(str(parameter.value), self.settings)
            except (UserError, OSError) as error:
                self.get_logger().warning(f"still on {self._detector.info.weights}: {reason(error)}")
                return SetParametersResult(successful=False, reason=reason(error))
            info = self._detector.info
            self.get_logger().info(f"now on {info.weights} ({info.runtime}, {info.precision})")
        return SetParametersResult(successful=True)


if __name__ == "__main__":
    spin(DetectorNode)
