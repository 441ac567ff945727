"""The attacker. It knows the detector, and so has that group too."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import field_validator

from ad_yolo_ros import registry
from ad_yolo_ros.config.base import Group, numbers, setting
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.config.scene import GeometrySettings


class PlacementSettings(Group):
    patch_ratio: float = setting(0.30, "The patch's share of the area of the target's box.", gt=0, le=1)
    patch_start_s: float = setting(0.5, "When the patch comes on. 0 for a file.", ge=0)
    placement: Literal["target", "off-centre", "rotated", "sliding", "decal", "background"] = setting(
        "target",
        "target (centred), off-centre, rotated, sliding (off the target, from 8 s), decal (on the vehicle, in the "
        "built-in simulator) or background (on road, walls and clutter, clear of every vehicle).",
    )
    patch_offset: str = setting(
        "0,0", "right,down: the patch's shift, in shares of the box's width and height. 0.2,0.15 if off-centre."
    )
    patch_angle_deg: float = setting(0.0, "How far the patch is turned anticlockwise. 20 if rotated.", ge=-360, le=360)

    @field_validator("patch_offset")
    @classmethod
    def _is_near(cls, text: str) -> str:
        if any(abs(share) > 2 for row in numbers(text, 2) for share in row):
            raise ValueError("expected shares from -2 to 2")
        return text

    @property
    def offset(self) -> tuple[float, float]:
        (right, down), *_ = numbers(self.patch_offset, 2) or [[0.0, 0.0]]
        return right, down


class AttackSettings(PlacementSettings, GeometrySettings, DetectorSettings):
    patch: str = setting(
        "none",
        "An image file, a shipped patch, grey, noise, cold, hot or none. In the built-in simulator the default is the "
        "patch shipped against the weights and their defence.",
    )
    attack: str = setting(
        "none",
        "In place of a fixed patch. patch-pgd optimises one anew on every frame. On every pixel: "
        "PGD on the total loss (pgd), or as cls, loc, mtd, cwa or hide; dag; aip "
        "(a cold or hot block on each object); random (noise of the budget's size); blur, salt-pepper or gaussian. "
        "Or a plug-in.",
    )
    budget: int = setting(
        8, "Epsilon: the most that an attack may change a pixel, in grey levels: 8 is 8/255.", ge=1, le=255
    )
    attack_steps: int = setting(10, "An attack's steps. 150 for dag.", ge=1, le=100_000)
    attack_objective: Literal["miss", "hide", "shrink", "grow"] = setting(
        "miss", "patch-pgd, against double-mask's verifier: drag its box any way (miss), hide, shrink or grow."
    )
    block_ratio: float = setting(0.15, "aip: a block's share of its object's box.", ge=0.01, le=1)
    blur_px: float = setting(4.0, "blur: the Gaussian's standard deviation.", gt=0, le=100)
    salt_share: float = setting(0.01, "salt-pepper: the share of the pixels that turn white or black.", gt=0, le=1)
    noise_sigma: float = setting(6.0, "gaussian: the noise's standard deviation, in grey levels.", gt=0, le=255)
    locator_weights: str = setting("", "The attacker's own detector. Empty: weights, as they were at the start.")

    @field_validator("attack")
    @classmethod
    def _is_an_attack(cls, name: str) -> str:
        if name != "none":
            registry.ATTACKS.path(name)
        return name

    @field_validator("budget", mode="before")
    @classmethod
    def _in_levels(cls, value: Any) -> Any:
        return value.replace(" ", "").removesuffix("/255") if isinstance(value, str) else value

    @property
    def locator(self) -> DetectorSettings:
        """It has no defence, and weights of its own are not bound by what was said of the detector's."""
        own = {"weights": self.locator_weights, "precision": "auto", "layout": "auto", "input_size": ""}
        changes = own if self.locator_weights not in ("", self.weights) else {}
        return DetectorSettings.of(self).but(defence="none", **changes)
