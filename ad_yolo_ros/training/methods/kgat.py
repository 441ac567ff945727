"""KGAT: weighs each image by how well the predictions keep the order of the classes' temperatures."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.knowledge import Greys, Knowledge, class_greys
from ad_yolo_ros.models.losses import FAINT, Losses
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.methods.base import Forward, Step, TrainingMethod
from ad_yolo_ros.training.session import Training

PREDICTIONS = 100
"""The most candidates of an image that its predicted greys come from, as in the paper's Section 5.1."""


@dataclass
class Guide:
    """Lines 7 to 11 of KGAT's Algorithm 1. `shuffled` is the control: the same weights, on the wrong images."""

    knowledge: Knowledge
    shuffled: bool = False
    log: list[list[float]] = field(default_factory=list)
    COLUMNS = ("step", "mean", "std", "min", "max", "no_rho_share")

    def weights(
        self, crops: Sequence[Crop], pixels: Tensor, judged: Losses, names: Sequence[str], rng: Generator
    ) -> list[float]:
        """Labels give the greys of the clean crop, and predictions those of the attacked one."""
        attacked = pixels.flip(1).permute(0, 2, 3, 1).byte().contiguous().cpu().numpy()
        found = [
            self.knowledge.weight(
                _greys(attacked[index], crop.picture, _predictions(judged, index, names)),
                _greys(crop.image, crop.picture, crop.objects),
            )
            for index, crop in enumerate(crops)
        ]
        weights, no_rho = np.array([weight for weight, _ in found]), np.mean([rho is None for _, rho in found])
        spread = weights.mean(), weights.std(), weights.min(), weights.max(), no_rho
        self.log.append([len(self.log) + 1, *(round(float(each), 4) for each in spread)])
        return list((rng.permutation(weights) if self.shuffled else weights).tolist())

    def write_log(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([self.COLUMNS, *self.log])


def _greys(image: Image, picture: Box | None, objects: Sequence[Detection]) -> Greys:
    """The border of a crop is not background."""
    x1, y1, x2, y2 = map(round, picture or (0, 0, image.shape[1], image.shape[0]))
    moved = (Detection(o.box.moved(-x1, -y1), o.label) for o in objects)
    return class_greys(image[y1:y2, x1:x2], moved)


def _predictions(output: Losses, image: int, names: Sequence[str]) -> list[Detection]:
    scores, classes = output.scores[image].detach().max(dim=1)
    best = scores.topk(min(PREDICTIONS, int((scores >= FAINT).sum()))).indices
    rows = zip(output.boxes[image, best].tolist(), classes[best].tolist(), scores[best].tolist(), strict=True)
    return [Detection(Box(*box), names[index], score) for box, index, score in rows]


def with_kgat(method: type[TrainingMethod]) -> type[TrainingMethod]:
    """Equation 17, around any method that trains a detector."""
    base: Any = method

    class Kgat(base):
        def __init__(self, training: Training) -> None:
            super().__init__(training)
            self.guide = Guide(training.group.from_leader(training.knowledge), training.recipe.kgat == "shuffled")

        def training_step(self, forward: Forward, crops: list[Crop], step: int, rng: Generator) -> Step:
            done: Step = super().training_step(forward, crops, step, rng)
            if done.pixels is None or done.output is None:
                raise UserError(f"--kgat needs the predictions of method '{self.recipe.method}', which gives none")
            weights = self.guide.weights(crops, done.pixels, done.output, self.model.names, rng)
            return done._replace(losses=done.losses * done.losses.new_tensor(weights))

        def finalize(self, model: Any) -> None:
            self.guide.write_log(self.training.folder / "kgat.csv")
            super().finalize(model)

        def state_dict(self) -> dict[str, Any]:
            return {"method": super().state_dict(), "log": self.guide.log}

        def load_state_dict(self, state: dict[str, Any]) -> None:
            super().load_state_dict(state["method"])
            self.guide.log = state["log"]

    return Kgat
