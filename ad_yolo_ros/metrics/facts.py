"""All that the logger has gathered about one frame."""

from __future__ import annotations

from dataclasses import dataclass

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image, Intrinsics, Truth
from ad_yolo_ros.core.records import AttackRecord, ControlRecord, DetectRecord, SourceRecord


@dataclass
class Facts:
    """`clean` is the camera's frame, and `shown` what the detector was given. Live, any part may be missing."""

    source: SourceRecord | None = None
    truth: Truth | None = None
    camera: Intrinsics | None = None
    clean: Image | None = None
    shown: Image | None = None
    attack: AttackRecord | None = None
    detect: DetectRecord | None = None
    control: ControlRecord | None = None
    undefended: tuple[Detection, ...] | None = None
    """What the locator's weights find on `shown`, where they are not the detector."""

    @property
    def complete(self) -> bool:
        if (
            not (self.source and self.attack and self.detect and self.control)
            or self.clean is None
            or self.shown is None
        ):
            return False
        return self.truth is not None or not self.source.has_truth
