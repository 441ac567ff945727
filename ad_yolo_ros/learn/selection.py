"""Chooses a checkpoint on validation images: by clean mAP50, plus that under MTD's attack for a hardened model."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torchvision.ops import batched_nms

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.data.example import Example, stretched
from ad_yolo_ros.detect.accuracy import LOWEST_SCORE, map50
from ad_yolo_ros.detect.decode import MAX_BOXES
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.learn.judgement import Judgement, Labels
from ad_yolo_ros.learn.losses import pixels_of
from ad_yolo_ros.learn.network import Network, input_size, judge_of
from ad_yolo_ros.learn.pgd import Scene, pgd

AT_SHARES = (0.6, 0.8, 1.0)
ATTACK_STEPS = 10


class Selection:
    """A `budget` of 0 leaves the attack out."""

    def __init__(self, examples: Sequence[Example], steps: int, budget: int) -> None:
        self._examples, self._budget = examples, budget
        self._due = {math.ceil(share * steps) for share in AT_SHARES}
        self.scores: list[dict[str, float]] = []
        self.best: dict[str, torch.Tensor] = {}

    def consider(self, steps_done: int, network: Network) -> None:
        if steps_done in self._due:
            clean, attacked = self._score(network)
            if all(clean + attacked >= each["clean"] + each["attacked"] for each in self.scores):
                self.best = copy.deepcopy(network.state_dict())
            self.scores.append({"step": steps_done, "clean": clean, "attacked": attacked})

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.scores, "best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scores, self.best = state["scores"], state["best"]

    def _score(self, network: Network) -> tuple[float, float]:
        judge, names = judge_of(network).eval(), list(network.names.values())
        truths, clean, attacked = [], [], []
        for index, example in enumerate(self._examples):
            image = example.image()
            canvas = Letterbox.fit(image.shape[:2], input_size(network))
            (top, _, left, _), (rows, columns) = canvas.borders, canvas.scaled
            pixels = pixels_of([canvas.apply(image)])
            objects = [
                Detection(each.box.moved(left, top), each.label) for each in stretched(example.objects, columns, rows)
            ]
            labels = [Labels.of(objects, names, pixels.device)]
            scene = Scene.of_inputs(pixels, labels, judge)
            truths.append(objects)
            clean.append(_boxes(scene.judge(pixels), names))
            if self._budget:
                changed = pgd(scene, "mtd", self._budget, ATTACK_STEPS, np.random.default_rng(index))
                attacked.append(_boxes(scene.judge(changed), names))
        return map50(truths, clean), map50(truths, attacked) if attacked else 0.0


def _boxes(judged: Judgement, names: Sequence[str]) -> list[Detection]:
    found = judged.candidates(0, names, LOWEST_SCORE, 10 * MAX_BOXES)
    table = torch.tensor([(*each.box, each.score, names.index(each.label)) for each in found]).reshape(-1, 6)
    return [found[index] for index in batched_nms(table[:, :4], table[:, 4], table[:, 5], 0.6)[:MAX_BOXES].tolist()]
