"""Trains PatchZero's segmenter: first on patches against the bare detector, then on patches made through itself."""

from __future__ import annotations

import copy
import io
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.defend.patchzero import KIND
from ad_yolo_ros.learn import patched
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.fit import batches_of
from ad_yolo_ros.learn.losses import pixels_of
from ad_yolo_ros.learn.network import Network
from ad_yolo_ros.learn.pool import PatchPool
from ad_yolo_ros.learn.resume import Savepoint
from ad_yolo_ros.learn.shields import Zeroing
from ad_yolo_ros.learn.training import Training
from ad_yolo_ros.learn.victim import Shield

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


def train_segmenter(training: Training) -> None:
    recipe, team, device = training.recipe, training.team, best_device()
    detector, segmenter = training.start.to(device), Segmenter().to(device).to(memory_format=torch.channels_last)
    pool = PatchPool(training.given, training.scenes(), recipe, team)
    optimiser = torch.optim.AdamW(segmenter.parameters(), RATE)
    state = training.folder / "segmenter.resume"
    savepoint = Savepoint(state, training.job, team, segmenter=segmenter, optimiser=optimiser, pool=pool)

    def put(rng: Generator, crop: Crop) -> list[Box]:
        before = crop.image.copy()
        boxes, crop.marked = patched.from_pool(rng, crop, pool, recipe.target), np.zeros(before.shape[:2], bool)
        for x1, y1, x2, y2 in np.array(boxes, int).reshape(-1, 4):
            crop.marked[y1:y2, x1:x2] = (crop.image[y1:y2, x1:x2] != before[y1:y2, x1:x2]).any(axis=2)
        return boxes

    def attacked(step: int) -> tuple[Network, Shield | None]:
        frozen = copy.deepcopy(segmenter).eval().requires_grad_(False)
        return detector, Zeroing(frozen) if step >= FIRST_STAGE * training.steps else None

    forward, steps = team.in_step(segmenter), range(savepoint.step, training.steps)
    batches = batches_of(
        training.batches(0.75, put, patched.add_look_alike), steps, [recipe.seed, team.rank], pool, attacked
    )
    bar = progress(steps, "training", training.steps, savepoint.step, quiet=not team.leads)
    for step, crops in zip(bar, batches, strict=True):
        optimiser.param_groups[0]["lr"] = RATE * (0.51 + 0.49 * math.cos(math.pi * step / training.steps))
        images, blank = pixels_of([crop.image for crop in crops]), np.zeros(crops[0].image.shape[:2], bool)
        masks = np.stack([blank if crop.marked is None else crop.marked for crop in crops])
        wanted = torch.from_numpy(masks).to(device)[:, None].float()
        loss = functional.binary_cross_entropy_with_logits(forward(images / 255), wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        bar.set_postfix(loss=f"{loss.item():.4f}", attacker=f"{pool.fresh_loss:.2f}", refresh=False)
        savepoint.reached(step + 1)
    if team.leads:
        _write(segmenter.cpu().eval(), training.folder / "segmenter.onnx")
        savepoint.discard()


def _write(segmenter: Segmenter, path: Path) -> None:
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            segmenter, (torch.zeros(1, 3, 64, 64),), buffer, input_names=["images"], output_names=["logits"],
            opset_version=17, dynamic_axes={name: {2: "height", 3: "width"} for name in ("images", "logits")},
            dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, {"task": KIND})
    with atomically(path) as partial:
        partial.write_bytes(model.SerializeToString())
