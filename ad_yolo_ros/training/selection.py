"""Chooses a checkpoint on validation images: by clean mAP50, plus that under MTD's attack for a hardened model."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ad_yolo_ros.attacks.pixel.pgd import pgd
from ad_yolo_ros.attacks.pixel.white_box import Scene
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.samples import spread
from ad_yolo_ros.detect.postprocess import Selector
from ad_yolo_ros.metrics.average_precision import LOWEST_SCORE, Predictions
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.training.session import Training

AT_SHARES = (0.6, 0.8, 1.0)
ATTACK_STEPS = 10


class Selection:
    """A `budget` of 0 leaves the attack out."""

    def __init__(self, examples: Sequence[Example], steps: int, budget: int) -> None:
        self._examples, self._budget = examples, budget
        self._due = {math.ceil(share * steps) for share in AT_SHARES}
        self.scores: list[dict[str, float]] = []
        self.best: dict[str, torch.Tensor] = {}

    @classmethod
    def of(cls, training: Training, budget: int) -> Selection:
        examples = [each for part in training.dataset.parts for each in part.validation]
        examples = spread(examples, training.recipe.select_on)
        if not any(example.objects for example in examples):
            raise UserError("--select-on needs a set with a labelled val split; ad-yolo table makes one")
        return cls(examples, training.steps, budget)

    def consider(self, steps_done: int, network: DetectorModel) -> None:
        if steps_done in self._due:
            clean, attacked = self._score(network)
            if all(clean + attacked >= each["clean"] + each["attacked"] for each in self.scores):
                self.best = copy.deepcopy(network.state_dict())
            self.scores.append({"step": steps_done, "clean": clean, "attacked": attacked})

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.scores, "best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scores, self.best = state["scores"], state["best"]

    def _score(self, model: DetectorModel) -> tuple[float, float]:
        select, rng = Selector(model.names, model.nms_iou), np.random.default_rng(0)

        def detect(image: Image, objects: list[Detection], budget: int) -> Sequence[Detection]:
            letterbox = model.letterbox(image.shape)
            scene = Scene.of_frame(image, objects, model, letterbox)
            output = scene.judge(pgd(scene, "mtd", budget, ATTACK_STEPS, rng) if budget else scene.clean)
            return select(
                output.boxes[0].cpu().numpy(), output.scores[0].detach().cpu().numpy(), LOWEST_SCORE, letterbox
            )

        def map50_under(budget: int) -> float:
            return Predictions.over(self._examples, partial(detect, budget=budget)).map50()

        return map50_under(0), map50_under(self._budget) if self._budget else 0.0
