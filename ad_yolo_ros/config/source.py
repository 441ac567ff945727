"""A simulator, a recording or a topic. A simulator draws a decal itself, so it knows where a patch goes."""

from __future__ import annotations

import re
from typing import Any, Literal, get_args

from pydantic import field_validator

from ad_yolo_ros.config.attack import PlacementSettings
from ad_yolo_ros.config.base import numbers, setting
from ad_yolo_ros.config.scene import GeometrySettings

Scenario = Literal["drone-static", "drone-moving", "car-moving"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)


class SourceSettings(PlacementSettings, GeometrySettings):
    scenario: Scenario = setting("drone-moving", "drone-static, drone-moving or car-moving.")
    duration_s: float = setting(24.0, "The length of the run; 0 has no limit, the default for a file or topic.", ge=0)
    rate_hz: float = setting(10.0, "Frames a second from a simulator or an image folder.", ge=4, le=120)
    frames: str = setting("", "first:last, counted from 1: the part of a recording to use.", pattern=r"^(\d*:\d*)?$")
    clean_topic: str = setting("", "A bag's topic with the same frames free of the patch.")
    holds_patch: bool = setting(False, "The recording already shows a patch on the target, and has no clean topic.")
    truth: str = setting("", "A MOTChallenge text file with the truth for a recording.")
    camera_info_topic: str = setting("", "For a topic source. Empty: camera_info beside the image topic.")
    vehicle_name: str = setting("", "AirSim's name for the follower. Empty: its first vehicle.")
    camera_name: str = setting("front_center", "AirSim's name for the camera.")
    target_object: str = setting("TargetCar", "AirSim's name for the target.")
    start_pose: str = setting(
        "", "north,east,yaw_deg of the follower in the world. Empty: twice distance_m from the target, facing it."
    )
    route: str = setting("", "The target's way, as north,east;north,east;… in the world.")
    target_speed_mps: float = setting(4.0, "The target's speed along the route.", gt=0)
    labels: str = setting(
        r"car=(car|suv|sedan)[_\d].*;truck=(truck|bus)[_\d].*;person=(person|pedestrian)[_\d].*",
        "class=pattern;… Which other scene objects the truth lists, by name.",
    )

    @field_validator("start_pose", "route")
    @classmethod
    def _is_numbers(cls, text: str, info: Any) -> str:
        is_route = info.field_name == "route"
        numbers(text, 2 if is_route else 3, several=is_route)
        return text

    @field_validator("labels")
    @classmethod
    def _is_patterns(cls, text: str) -> str:
        try:
            _label_patterns(text)
        except (re.error, ValueError):
            raise ValueError("expected class=pattern;class=pattern") from None
        return text

    @property
    def label_patterns(self) -> dict[str, re.Pattern[str]]:
        return _label_patterns(self.labels)

    @property
    def period_ns(self) -> int:
        return round(1e9 / self.rate_hz)


def _label_patterns(text: str) -> dict[str, re.Pattern[str]]:
    pairs = (part.split("=", 1) for part in text.split(";") if part.strip())
    return {label.strip(): re.compile(pattern.strip(), re.IGNORECASE) for label, pattern in pairs}
