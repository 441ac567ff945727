"""Ours: rounds of patches that are optimised against the network as it is, in a pool that keeps them all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numpy.random import Generator
from torch import nn

from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.core.boxes import PATCH_CLASS, Box
from ad_yolo_ros.training import augment, patching
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.methods.base import FURTHER_RATE, TrainingMethod
from ad_yolo_ros.training.pool import PatchPool
from ad_yolo_ros.training.schedule import Schedule
from ad_yolo_ros.training.session import Training
from ad_yolo_ros.training.trainer import reference_model

CAREFUL_RATE, LOOK_ALIKE_CHANCE = 1e-4, 0.5


class PatchPoolMethod(TrainingMethod):
    needs_target = takes_patches = True

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.pool = PatchPool(training.given, training.scenes(), self.recipe, training.group)

    def prepare_model(self) -> nn.Module:
        model, _ = reference_model(self.training)
        self.keep_classes(model)
        self.batch = self.training.batches(0.7, self.put, _disturb, full_every=5, pick=self.pool.pick)
        model.add_classes([PATCH_CLASS])
        return model

    def schedule(self) -> Schedule:
        return Schedule(CAREFUL_RATE if self.teacher else 2 * FURTHER_RATE)

    def put(self, rng: Generator, crop: Crop) -> list[Box]:
        return patching.from_pool(rng, crop, self.pool, self.recipe.target)

    def victim(self, step: int) -> Victim:
        return Victim.in_training(self.model)

    def rounds(self, steps: range) -> Iterator[range]:
        for part in self.pool.rounds(steps):
            if self.pool.is_due(part.start):
                self.pool.renew(part.start, self.victim(part.start))
            yield part

    def progress(self) -> dict[str, str]:
        return {"attacker": f"{self.pool.fresh_loss:.2f}"}

    def state_dict(self) -> dict[str, Any]:
        return self.pool.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pool.load_state_dict(state)


def _disturb(rng: Generator, crop: Crop) -> None:
    augment.erase(rng, crop, noisy=False)  # a square of noise is a patch
    if rng.random() < LOOK_ALIKE_CHANCE:
        patching.add_look_alike(rng, crop)
