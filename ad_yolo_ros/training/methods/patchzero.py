"""Trains PatchZero's segmenter: first on patches against the bare detector, then on patches made through itself."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.defences.bpda import Zeroing
from ad_yolo_ros.defences.patchzero import KIND
from ad_yolo_ros.models.device import best_device
from ad_yolo_ros.models.onnx_graph import traced, write_graph
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training import patching
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.methods.base import Forward, Step
from ad_yolo_ros.training.methods.patch_pool import PatchPoolMethod
from ad_yolo_ros.training.schedule import Schedule

RATE = 5e-3
FIRST_STAGE = 0.3
"""The share of the steps."""


def _layer(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )


class Segmenter(nn.Module):
    """Far smaller than the paper's PSPNet, so that it costs less than the detector does."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 2), _layer(16, 24, 2), _layer(24, 24))
        self.coarse = nn.Sequential(_layer(24, 32, 2), *(_layer(32, 32, dilation=reach) for reach in (1, 2, 4)))
        self.head = nn.Sequential(_layer(56, 16), nn.Conv2d(16, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        both = torch.cat([fine, functional.interpolate(self.coarse(fine), fine.shape[2:])], dim=1)
        return functional.interpolate(self.head(both), images.shape[2:], mode="bilinear")


class PatchZeroMethod(PatchPoolMethod):
    trains_detector = False

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        if not recipe.weights:
            raise UserError(f"method '{recipe.method}' needs --weights, to optimise patches against")

    def prepare_model(self) -> nn.Module:
        self.batch = self.training.batches(0.75, self.put, patching.add_look_alike)
        return Segmenter()

    def schedule(self) -> Schedule:
        return Schedule(RATE, decay=0.01, warm_up_steps=1, averaged=False)

    def put(self, rng: Generator, crop: Crop) -> list[Box]:
        before = crop.image.copy()
        boxes, crop.marked = super().put(rng, crop), np.zeros(before.shape[:2], bool)
        for x1, y1, x2, y2 in np.array(boxes, int).reshape(-1, 4):
            crop.marked[y1:y2, x1:x2] = (crop.image[y1:y2, x1:x2] != before[y1:y2, x1:x2]).any(axis=2)
        return boxes

    def victim(self, step: int) -> Victim:
        zeroing = Zeroing(copy.deepcopy(self.model).eval().requires_grad_(False))
        detector = self.training.start.to(best_device())
        return Victim.in_training(detector, zeroing if step >= FIRST_STAGE * self.training.steps else None)

    def training_step(self, forward: Forward, crops: list[Crop], step: int, rng: Generator) -> Step:
        images, blank = pixels_of([crop.image for crop in crops]), np.zeros(crops[0].image.shape[:2], bool)
        masks = np.stack([blank if crop.marked is None else crop.marked for crop in crops])
        wanted = torch.from_numpy(masks).to(images)[:, None]
        errors = functional.binary_cross_entropy_with_logits(forward(images / 255), wanted, reduction="none")
        return Step(errors.mean(dim=(1, 2, 3)) / len(crops))

    def finalize(self, model: Any) -> None:
        axes = {name: {2: "height", 3: "width"} for name in ("images", "logits")}
        graph = traced(model.eval(), {"images": torch.zeros(1, 3, 64, 64)}, ["logits"], axes)
        write_graph(graph, {"task": KIND}, self.training.folder / "segmenter.onnx")
