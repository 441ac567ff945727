"""The controller, and the limits that the gate holds it to."""

from __future__ import annotations

from pydantic import field_validator

from ad_yolo_ros import registry
from ad_yolo_ros.config.base import setting
from ad_yolo_ros.config.scene import GeometrySettings


class ControllerSettings(GeometrySettings):
    controller: str = setting("follow", "follow, which holds distance and bearing to the target, or a plug-in.")
    max_speed_mps: float = setting(8.0, "Speed limit. 1 with a topic as source.", gt=0)
    max_accel_mps2: float = setting(4.0, "How fast the requested speed may rise.", gt=0)
    max_yaw_rate_rps: float = setting(1.0, "Turn rate limit, in radians a second.", gt=0)
    patch_cue: bool = setting(
        False, "Take a detected patch where the target just was as a sign of it. Whoever holds the patch then steers."
    )
    coast_s: float = setting(0.7, "How long the controller goes on without a detection before it stops.", ge=0, le=5)
    drive: bool = setting(True, "Publish cmd_vel. False with a topic as source; a file never drives.")

    @field_validator("controller")
    @classmethod
    def _is_a_controller(cls, name: str) -> str:
        registry.CONTROLLERS.path(name)
        return name

    @property
    def drives_outside(self) -> bool:
        """A vehicle that would go on moving if this run ended."""
        return self.drive and self.source_kind in ("airsim", "topic")
