"""Detects on the attacked frames. Setting `weights` swaps the model between two frames."""

from __future__ import annotations

import importlib
import importlib.util

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, String

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core import topics
from ad_yolo_ros.core.children import kill_helpers
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.core.machine import give_way
from ad_yolo_ros.detect.detector import BareDetector, Detector
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import NEWEST, RECENT, StageNode, spin
from ad_yolo_ros.nodes.executor import ServicesAside
from ad_yolo_ros.report.draw import overlay
from ad_yolo_ros.runner.consent import check_consent


class DetectorNode(StageNode):
    executor_kind = ServicesAside
    """The parameter service loads new weights, or has an engine built, while frames go on."""

    def __init__(self) -> None:
        super().__init__("detector", settable=("weights",))
        self._own = DetectorSettings.of(self.settings)
        self._detector = Detector(self.settings.weights, self._own)
        check_consent(self._detector.model, self.settings)
        self._shape: tuple[int, ...] | None = None
        self._warn()
        self.add_on_set_parameters_callback(self._on_parameters)
        self._json = self.create_publisher(String, topics.DETECTIONS_JSON, RECENT)
        self._alert = self.create_publisher(Bool, topics.PATCH_ALERT, RECENT)
        self._overlay = self.create_publisher(Image, topics.OVERLAY, NEWEST)
        self._vision = importlib.import_module("vision_msgs.msg") if importlib.util.find_spec("vision_msgs") else None
        if self._vision:
            self._detections = self.create_publisher(self._vision.Detection2DArray, topics.DETECTIONS, RECENT)
        frames = topics.CAMERA if self.settings.tracking_only else topics.ATTACKED
        self.subscribe(Image, frames, self._on_image, NEWEST, self.own_group)
        self.say_ready({self._json: ("tracking_controller",)})

    def facts(self) -> dict[str, str]:
        facts = {name: getattr(self._detector.info, name) for name in ("weights", "runtime", "precision", "device")}
        verification = self._detector.defence.verification
        return facts | ({"verified": str(verification.box is not None).lower()} if verification else {})

    def finish(self) -> None:
        kill_helpers()

    def _on_image(self, message: Image) -> None:
        frame, frame_id = convert.frame_of(message), message.header.frame_id
        self._shape = frame.image.shape
        record = self._detector(frame)
        self.trace(record, first=self._json)
        self._alert.publish(Bool(data=record.alert))
        if self._vision:
            self._detections.publish(convert.detection_array(self._vision, record, frame_id))
        if self._overlay.get_subscription_count():
            drawn = Frame(frame.stamp_ns, overlay(frame.image, record.detections, record.verification))
            self._overlay.publish(convert.image_message(drawn, frame_id))

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in (p for p in parameters if p.name == "weights"):
            if self.settings.threads == 1:  # with more, the runtime's new threads would give way too
                give_way(10)
            try:
                bare = BareDetector(str(parameter.value), self._own, self._shape)
                check_consent(bare.model, self.settings)
                self._detector.swap(bare)
            except (UserError, OSError) as error:
                self.get_logger().warning(f"still on {self._detector.info.weights}: {reason(error)}")
                return SetParametersResult(successful=False, reason=reason(error))
            self.get_logger().info(f"now {self._detector.info}")
            self._warn()
        return SetParametersResult(successful=True)

    def _warn(self) -> None:
        if caution := self._detector.info.caution:
            self.get_logger().warning(f"{self._detector.info.weights}: {caution}")


if __name__ == "__main__":
    spin(DetectorNode)
