"""What the Python API returns. Fields have the names of `summary.json`, and `str()` is what the command prints."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ad_yolo_ros.attacks.patch.files import Build
from ad_yolo_ros.metrics.rows import Row, read_rows
from ad_yolo_ros.metrics.summary import read_summary
from ad_yolo_ros.report import terminal

R = TypeVar("R", bound="Result")


class _Fields(BaseModel):
    """Every other field of the summary is an attribute too. A figure is None where nothing was counted."""

    model_config = ConfigDict(frozen=True, extra="allow", protected_namespaces=())


class Figures(_Fields):
    recall: float | None
    attack_success_rate: float | None
    false_positives_per_frame: float | None
    false_alert_rate: float | None
    lost_predictions: float | None


class LoopFigures(Figures):
    clean_recall: float | None
    patch_coverage: float | None
    patch_recall: float | None
    track_kept: float | None
    distance_error_m: float | None
    verified_rate: float | None = None
    certified_recall: float | None = None
    frames: int


class Result(_Fields):
    folder: Path
    format: int
    verdict: str
    cautions: list[str]
    settings: dict[str, Any] = Field(repr=False)

    @classmethod
    def read(cls: type[R], folder: str | Path) -> R:
        return cls(folder=Path(folder), **read_summary(Path(folder)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.verdict!r}, folder={str(self.folder)!r})"


class RunResult(Result, LoopFigures):
    weights: str
    patch: str
    controls: dict[str, LoopFigures] = {}
    """The same frames under grey and noise."""

    def rows(self) -> list[Row]:
        """Of `frames.csv`."""
        return list(read_rows(self.folder))

    def __str__(self) -> str:
        return "\n".join(terminal.run_lines(self.folder))


class _Combination(_Fields):
    weights: str
    defence: str
    patch: str
    attack: str


class CampaignCell(_Combination, LoopFigures):
    """Means over the rounds of one combination."""

    scenario: str
    patch_start_s: float | None
    rounds: int
    ci95: dict[str, tuple[float, float] | None]


class CampaignResult(Result):
    results: list[CampaignCell]
    seeds: list[int]

    def __str__(self) -> str:
        return "\n".join(terminal.campaign_lines(self.folder))


class EvaluationPass(_Combination, Figures):
    target_ap50: float
    patch_ap50: float | None
    map50: float
    map50_95: float
    targets: int
    by_class: dict[str, dict[str, float]]


class EvaluationResult(Result):
    results: list[EvaluationPass]
    images: int
    split: str

    def __str__(self) -> str:
        return "\n".join(terminal.evaluation_lines(self.folder))


@dataclass(frozen=True)
class Trial:
    loss: float
    missed: float


@dataclass
class Run:
    """One restart."""

    start: str
    losses: list[float] = field(default_factory=list)
    dead_steps: int = 0
    loss: float = 0.0
    missed: float = 0.0
    by_patch: list[list[float]] = field(default_factory=list)
    """Loss and share missed, on the trial's views, once the run is over."""


@dataclass(frozen=True)
class PatchResult:
    """`doubts` say why the attack may be too weak to trust."""

    runs: list[Run]
    best: Run
    controls: dict[str, Trial]
    doubts: list[str]
    files: list[Path]
    builds: list[tuple[Build, Trial]]

    @property
    def path(self) -> Path:
        return self.files[0]

    def __str__(self) -> str:
        return "\n".join(terminal.patch_lines(self))
