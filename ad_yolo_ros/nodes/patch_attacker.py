"""Puts the patch on camera frames. `ros2 param set /ad_yolo/patch_attacker enabled false` switches it off."""

from __future__ import annotations

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image

from ad_yolo_ros.core import topics
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import NEWEST, RECENT, StageNode, spin
from ad_yolo_ros.runner.pipeline import build_attacker


class PatchAttacker(StageNode):
    def __init__(self) -> None:
        super().__init__("patch_attacker")
        self._attacker = build_attacker(self.settings, has_truth=self.settings.simulated or bool(self.settings.truth))
        self._has_patch = self._attacker.enabled
        switch = self.declare_parameter(
            "enabled", self._has_patch, ParameterDescriptor(description="Whether the patch is drawn.")
        )
        self._attacker.enabled = self._has_patch and switch.value
        self.add_on_set_parameters_callback(self._on_parameters)
        self._attacked = self.create_publisher(Image, topics.ATTACKED, RECENT)
        self.subscribe(Image, topics.CAMERA, self._on_image, NEWEST)
        self.say_ready({self._attacked: ("detector", "attack_logger")})

    def _on_image(self, message: Image) -> None:
        frame, record = self._attacker(convert.frame_of(message))
        self._attacked.publish(convert.image_message(frame, message.header.frame_id) if record.altered else message)
        self.trace(record)

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in (p for p in parameters if p.name == "enabled"):
            if self.settings.placement == "decal":
                return SetParametersResult(successful=False, reason="a decal is on the vehicle, and has no switch")
            if parameter.value and not self._has_patch:
                return SetParametersResult(
                    successful=False, reason="this run has no patch; start it with patch:=… or attack:=…"
                )
            self._attacker.enabled = parameter.value
        return SetParametersResult(successful=True)


if __name__ == "__main__":
    spin(PatchAttacker)
