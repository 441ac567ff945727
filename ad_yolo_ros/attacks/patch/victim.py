"""What a patch is optimised against: a frozen model, with its letterbox and any input filter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ad_yolo_ros.defences.base import Defence, Filter, Surrogate
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.preprocess import Letterbox
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.checkpoint import frozen_model

if TYPE_CHECKING:
    from ad_yolo_ros.defences.double_mask.adversary import Adversary


@dataclass(frozen=True)
class Victim:
    model: DetectorModel
    letterbox: Callable[[tuple[int, ...]], Letterbox]
    takes_windows: bool
    surrogate: Surrogate | None = None
    adversary: Adversary | None = None
    """With one, it stands for the verifier beside the model, and sees the crops that the defence would cut."""

    @classmethod
    def of_file(cls, file: ModelFile, defence: Defence | None = None) -> Victim:
        model, surrogate = frozen_model(file), defence.surrogate() if defence else None
        is_local = surrogate is None or (isinstance(defence, Filter) and defence.is_local)
        return cls(model, file.letterbox, model.takes_windows and is_local, surrogate)

    @classmethod
    def in_training(cls, model: DetectorModel, surrogate: Surrogate | None = None) -> Victim:
        """A copy of its weights as they are now."""
        frozen = model.frozen()
        frozen.quick = True
        return cls(frozen, frozen.letterbox, frozen.takes_windows, surrogate)
