"""Training on images that PGD has attacked: CLS, LOC and MTD (Zhang and Wang, 2019), and CWAT (Chen et al., 2021)."""

from __future__ import annotations

from numpy.random import Generator

from ad_yolo_ros.attacks.pixel.pgd import pgd
from ad_yolo_ros.attacks.pixel.white_box import Scene
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.methods.base import FURTHER_RATE, Forward, Step, TrainingMethod
from ad_yolo_ros.training.schedule import Schedule
from ad_yolo_ros.training.session import Training

OWN_PGD_STEPS, PAPER_PGD_STEPS = 2, 10
RAMP_SHARE, CLEAN_SHARE = 0.25, 0.25
"""But for the paper's preset, epsilon rises from 1 over this share of the steps, and this share of a batch is clean."""


class Adversarial(TrainingMethod):
    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self.batch, self.budget = training.batches(disturb=None), self.recipe.budget
        self.keep_classes(training.start)

    def schedule(self) -> Schedule:
        return super().schedule() if self.recipe.preset or not self.recipe.weights else Schedule(2 * FURTHER_RATE)

    def training_step(self, forward: Forward, crops: list[Crop], step: int, rng: Generator) -> Step:
        recipe, own, pixels = self.recipe, not self.recipe.preset, pixels_of([crop.image for crop in crops])
        count = max(1, round(len(crops) * (1 - CLEAN_SHARE * own)))
        budget = max(1, round(recipe.budget * min(1, (step + 1) / max(1, RAMP_SHARE * self.training.steps * own))))
        steps = recipe.attack_steps or (OWN_PGD_STEPS if own else PAPER_PGD_STEPS)
        self.model.eval()  # or the batch's statistics would absorb the attack
        scene = Scene.of_inputs(pixels[:count], self.labels(crops[:count]), self.model)
        pixels[:count] = pgd(scene, recipe.method.replace("cwat", "cwa"), budget, steps, rng, keep_best=False)
        self.model.train()
        return self.supervised(forward, crops, pixels)
