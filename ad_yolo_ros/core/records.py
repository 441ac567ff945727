"""What each stage says about a frame. Live, these travel as JSON, and the logger joins them on the stamp."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.frames import Command, Truth
from ad_yolo_ros.core.topics import OPTICAL_FRAME


@dataclass(frozen=True)
class ModelInfo:
    """`sha256` is of the file that the user named, and `source_sha256` of the `.pt` that it came from."""

    weights: str
    sha256: str
    runtime: str
    precision: str
    classes: tuple[str, ...]
    source_sha256: str = ""
    device: str = "CPU"
    caution: str = ""
    defence: str = "none"

    def __str__(self) -> str:
        behind = "" if self.defence == "none" else f", behind {self.defence}"
        return f"{self.weights} on {self.runtime} in {self.precision} ({self.device}){behind}"

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """Models that agree in this give the same boxes."""
        return self.sha256, self.runtime, self.precision, self.defence

    @property
    def hashes(self) -> set[str]:
        """Two files that share one of these hold the same network."""
        return {self.sha256, self.source_sha256} - {""}


@dataclass(frozen=True, kw_only=True)
class _Record:
    stamp_ns: int
    latency_ms: float = 0.0
    done_ns: int = field(default_factory=time.monotonic_ns)
    format: int = 1


@dataclass(frozen=True, kw_only=True)
class SourceRecord(_Record):
    stage: Literal["source"] = "source"
    frame: int
    has_truth: bool = False
    gap_s: float | None = None
    """Live: how long no frame had come, if that was unusually long."""
    frame_id: str = OPTICAL_FRAME


@dataclass(frozen=True, kw_only=True)
class TruthRecord(_Record):
    stage: Literal["truth"] = "truth"
    truth: Truth


@dataclass(frozen=True, kw_only=True)
class AttackRecord(_Record):
    """`located` is the locator's box on this very frame; a held box shows only in `patch_box`."""

    stage: Literal["attacker"] = "attacker"
    on: bool = False
    patch_box: Box | None = None
    located: Box | None = None
    model: ModelInfo | None = None
    detections: tuple[Detection, ...] = ()
    recorded: bool = False
    """The patch was in the recording already, and its box may be unknown."""
    differs: bool = False
    """A recorded frame is not its clean twin, pixel for pixel, even where there is no patch."""
    perturbed: bool = False
    """An attack has changed the whole frame."""

    @property
    def altered(self) -> bool:
        return self.perturbed or self.recorded or self.differs or self.patch_box is not None


@dataclass(frozen=True)
class Verification:
    """`box` is the target's, if it is verified. `prior` is where the defence looked, if it had a lock."""

    box: Box | None = None
    prior: Box | None = None
    disagrees: bool = False
    """The detector has no box of the target's class there."""


@dataclass(frozen=True, kw_only=True)
class DetectRecord(_Record):
    stage: Literal["detector"] = "detector"
    size: tuple[int, int]
    model: ModelInfo
    detections: tuple[Detection, ...]
    thumbnails: tuple[str, ...] = ()
    """Of the detections, in their order, as `core.thumbnails` makes them."""
    verification: Verification | None = None
    """From a defence that verifies. Its box is that of the first detection."""

    @property
    def verified(self) -> Box | None:
        return self.verification.box if self.verification else None

    @property
    def alert(self) -> bool:
        disagrees = self.verification is not None and self.verification.disagrees
        return disagrees or any(found.is_a(PATCH_CLASS) for found in self.detections)


TrackState = Literal["searching", "locked", "cued", "coasting", "lost"]


@dataclass(frozen=True, kw_only=True)
class ControlRecord(_Record):
    stage: Literal["controller"] = "controller"
    state: TrackState
    box: Box | None
    range_m: float | None
    command: Command


Record = SourceRecord | TruthRecord | AttackRecord | DetectRecord | ControlRecord
_CODEC: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="stage")])


def to_json(record: Record) -> str:
    return _CODEC.dump_json(record).decode()


def from_json(text: str) -> Record:
    return _CODEC.validate_json(text)


def elapsed_ms(since_ns: int) -> float:
    return (time.monotonic_ns() - since_ns) / 1e6
