"""The loss of one training step: Ultralytics' own, or any family's on attacked images, with KGAT's weights."""

from __future__ import annotations

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.knowledge import Greys, Knowledge, class_greys
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.device import Quick, best_device
from ad_yolo_ros.learn.judgement import FAINT, Judgement, Labels
from ad_yolo_ros.learn.memory import Teacher, without_unlabelled
from ad_yolo_ros.learn.network import Network, is_yolo, judge_of
from ad_yolo_ros.learn.pgd import Scene, pgd
from ad_yolo_ros.learn.team import Team
from ad_yolo_ros.learn.yolo_judge import criterion_of

StepLoss = Callable[[list[Crop], int, Generator], Tensor]
PREDICTIONS = 100
"""The most candidates of an image that its predicted greys come from, as in the paper's Section 5.1."""


def pixels_of(images: Sequence[Image]) -> Tensor:
    """RGB from 0 to 255."""
    device = best_device()
    return torch.stack([torch.from_numpy(image).to(device) for image in images]).flip(3).permute(0, 3, 1, 2).float()


def ultralytics_loss(network: Network, team: Team, old: Network | None = None) -> StepLoss:
    """With the `old` network, the classes that a picture has no labels for are taught by that."""
    names, device = list(network.names.values()), best_device()
    criterion, forward, teacher = criterion_of(network), team.in_step(Quick(network)), old and Teacher(old, device)
    for layer in network.modules() if teacher else ():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()  # statistics of other pictures would shift every class

    def loss(crops: list[Crop], step: int, rng: Generator) -> Tensor:
        images = pixels_of([crop.image for crop in crops]) / 255
        rows = [
            (index, names.index(o.label), *o.box.centre, o.box.width, o.box.height)
            for index, crop in enumerate(crops)
            for o in crop.objects
        ]
        table = torch.tensor(rows, dtype=torch.float32, device=device).reshape(-1, 6)
        shares = table[:, 2:] / table.new_tensor([images.shape[3], images.shape[2]] * 2)
        labels = {"batch_idx": table[:, 0], "cls": table[:, 1:2], "bboxes": shares}
        unlabelled = torch.tensor([[name not in crop.classes for name in names] for crop in crops], device=device)
        output = forward(images)
        total: Tensor = criterion(without_unlabelled(output, unlabelled), labels)[0].sum()
        if teacher:
            clean = torch.tensor([not crop.patched for crop in crops], device=device)
            total = total + teacher.loss(images, output, unlabelled & clean[:, None])
        return total

    return loss


@dataclass
class Guide:
    """Lines 7 to 11 of KGAT's Algorithm 1. `shuffled` is the control: the same weights, on the wrong images."""

    knowledge: Knowledge
    shuffled: bool = False
    log: list[list[float]] = field(default_factory=list)
    COLUMNS = ("step", "mean", "std", "min", "max", "no_rho_share")

    def weights(
        self, crops: Sequence[Crop], pixels: Tensor, judged: Judgement, names: Sequence[str], rng: Generator
    ) -> list[float]:
        """Labels give the greys of the clean crop, and predictions those of the attacked one."""
        attacked = pixels.flip(1).permute(0, 2, 3, 1).byte().contiguous().cpu().numpy()
        found = [
            self.knowledge.weight(
                _greys(attacked[index], crop.picture, judged.candidates(index, names, FAINT, PREDICTIONS)),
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

    def state_dict(self) -> dict[str, Any]:
        return {"log": self.log}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.log = state["log"]


def _greys(image: Image, picture: Box | None, objects: Sequence[Detection]) -> Greys:
    """The border of a crop is not background."""
    x1, y1, x2, y2 = map(round, picture or (0, 0, image.shape[1], image.shape[0]))
    moved = (Detection(o.box.moved(-x1, -y1), o.label) for o in objects)
    return class_greys(image[y1:y2, x1:x2], moved)


@dataclass(frozen=True)
class Adversary:
    """The budget rises from 1 over the first `ramp_steps`, and `clean_share` of each batch is left as it is."""

    attack: str
    budget: int
    steps: int
    ramp_steps: float
    clean_share: float


def judged_loss(
    network: Network, team: Team, adversary: Adversary | None = None, guide: Guide | None = None
) -> StepLoss:
    """Equation 17. Without a guide every weight is 1."""
    names, judge = list(network.names.values()), judge_of(network, quick=True)
    forward = team.in_step(judge)

    def loss(crops: list[Crop], step: int, rng: Generator) -> Tensor:
        torch.manual_seed(int(rng.integers(2**31)))  # Faster R-CNN samples its regions
        pixels = pixels_of([crop.image for crop in crops])
        labels = [Labels.of(crop.objects, names, pixels.device) for crop in crops]
        if adversary:
            count = max(1, round(len(crops) * (1 - adversary.clean_share)))
            budget = max(1, round(adversary.budget * min(1, (step + 1) / max(1, adversary.ramp_steps))))
            judge.eval()  # or the batch's statistics would absorb the attack
            scene = Scene.of_inputs(pixels[:count], labels[:count], judge)
            pixels[:count] = pgd(scene, adversary.attack, budget, adversary.steps, rng, keep_best=False)
            judge.train()
        judged: Judgement = forward(pixels / 255, labels)
        weights = guide.weights(crops, pixels, judged, names, rng) if guide else [1.0] * len(crops)
        total = judged.shares @ pixels.new_tensor(weights)
        return total * len(crops) if is_yolo(network) else total  # as each family scales it

    return loss
