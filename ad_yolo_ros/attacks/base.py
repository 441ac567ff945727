"""The interface of an attack. It only proposes pixels: the harness holds them to their bound, and the logger judges."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from numpy.random import Generator
from numpy.typing import ArrayLike

from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Frame, Image

Bound = Literal["patch", "epsilon", "none"]


@dataclass(frozen=True)
class AttackInput:
    """`objects` are the locator's boxes, or a set's labels. Draw on `rng` alone, so that a run repeats."""

    image: Image
    objects: Sequence[Detection]
    rng: Generator
    target: Box | None = None
    place: Box | None = None
    """For a patch: the box that bears it, and its square."""
    ranked: bool = False
    """Boxes are ranked, as for AP, so a score matters below the threshold too."""


class Attack(ABC):
    """One instance attacks one stream of frames, in order."""

    bound: ClassVar[Bound] = "epsilon"
    """`patch`: it returns a BGR or BGRA picture of any size, which is scaled into the square. Otherwise it returns
    the whole frame, in which `epsilon` lets no pixel change by more than `budget`."""
    iterates: ClassVar[bool] = False
    """Whether it takes `attack_steps` of gradients through the weights."""
    loss = 0.0
    """The detector's total loss on the last result, if the attack knows it."""

    def __init__(self, settings: AttackSettings) -> None:
        self.settings = settings

    @abstractmethod
    def __call__(self, given: AttackInput) -> ArrayLike:
        """Values from 0 to 255."""

    def observe(self, frame: Frame) -> None:  # noqa: B027
        """Is shown every frame as the detector gets it, also before the onset."""
