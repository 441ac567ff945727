"""What several stages must know: where frames come from, what is followed, and how the camera sees it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from pydantic import field_validator

from ad_yolo_ros.config.base import ROS_NAME, Group, numbers, setting
from ad_yolo_ros.core.boxes import Box, classes_named
from ad_yolo_ros.core.errors import UserError

SourceKind = Literal["builtin", "airsim", "file", "topic"]
AIRSIM_PORT = 41451
BUILTIN_FOV_DEG = 40.0


def source_kind(source: str) -> SourceKind:
    if source.lower() == "builtin":
        return "builtin"
    if source.lower().startswith("airsim://"):
        return "airsim"
    path = Path(source)
    in_a_folder = path.exists() or (path.parent != Path("/") and path.parent.exists())
    return "topic" if re.fullmatch(f"/{ROS_NAME}", source) and not in_a_folder else "file"


class TargetSettings(Group):
    source: str = setting("builtin", "builtin, airsim://host:port, a bag, video or image folder, or an image /topic.")
    topic: str = setting("", "The image topic of a bag that has several.")
    seed: int = setting(0, "Chooses the simulated world and the noise patch.", ge=0, lt=2**31)
    target: str = setting("car", "The class to follow; several, as car,truck; or vehicle, for car, van, truck and bus.")
    target_box: str = setting("", "x1,y1,x2,y2 of the vehicle to start on. Empty: the one nearest the image centre.")

    @field_validator("target")
    @classmethod
    def _names_a_class(cls, text: str) -> str:
        if not classes_named(text):
            raise ValueError("expected a class")
        return text

    @field_validator("target_box")
    @classmethod
    def _is_a_box(cls, text: str) -> str:
        numbers(text, 4)
        return text

    @property
    def source_kind(self) -> SourceKind:
        return source_kind(self.source)

    @property
    def simulated(self) -> bool:
        return self.source_kind in ("builtin", "airsim")

    @property
    def address(self) -> tuple[str, int]:
        try:
            parts = urlsplit(self.source)
            return parts.hostname or "127.0.0.1", parts.port or AIRSIM_PORT
        except ValueError as error:
            raise UserError(f"source '{self.source}' is not airsim://host:port: {error}") from None

    @property
    def target_class(self) -> str:
        """What a simulator's target is labelled as."""
        classes = classes_named(self.target)
        return self.target if len(classes) == 1 else "car" if "car" in classes else classes[0]

    @property
    def named_box(self) -> Box | None:
        return Box(*numbers(self.target_box, 4)[0]) if self.target_box else None


class GeometrySettings(TargetSettings):
    camera: Literal["rgb", "thermal"] = setting("rgb", "rgb or thermal. Follows a shipped model.")
    fov_deg: float = setting(BUILTIN_FOV_DEG, "The simulated camera's horizontal field of view.", ge=10, le=120)
    camera_height_m: float = setting(
        3.4, "The camera's height above the ground. 1.4 on a car. A topic needs it, to drive.", gt=0
    )
    camera_pitch_deg: float = setting(
        14.0,
        "How far the camera looks down. 4 on a car; less with a wider lens. A topic needs it, to drive.",
        ge=-30,
        le=80,
    )
    camera_sway_deg: float = setting(1.0, "How far the pitch strays. More leans on the target's size for range.", gt=0)
    vehicle_kind: Literal["multirotor", "car"] = setting("multirotor", "multirotor or car. Follows the scenario.")
    distance_m: float = setting(
        10.0,
        "The distance to hold, over the ground, from camera to target centre. To drive, 4 or more from a car.",
        gt=0,
    )
    target_length_m: float = setting(
        4.4, "The target's length. Follows a known class; another needs all three, to drive.", gt=0
    )
    target_width_m: float = setting(1.8, "The target's width. Follows a known class.", gt=0)
    target_height_m: float = setting(1.5, "The target's height. Follows a known class.", gt=0)
