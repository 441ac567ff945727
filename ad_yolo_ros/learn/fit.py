"""The training loop that every method shares."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from ultralytics.utils.torch_utils import ModelEMA

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.memory import Teacher, without_unlabelled
from ad_yolo_ros.learn.network import Network
from ad_yolo_ros.learn.pool import PatchPool
from ad_yolo_ros.learn.resume import Savepoint
from ad_yolo_ros.learn.team import Team

WARM_UP_STEPS = 100
PAPER_FIRST_RATE, PAPER_MOMENTUM, PAPER_DECAY, PAPER_WARM_UP = 1e-3, 0.937, 4e-4, 10 / 300


@dataclass(frozen=True)
class Lesson:
    """AdamW with warm-up and cosine decay; or, `as_the_paper`, SGD as Section 3.2.3 of the Ad_YOLO+ paper has it."""

    batch: Callable[[Generator, int], list[Crop]]
    steps: int
    rate: float
    as_the_paper: bool = False
    pool: PatchPool | None = None
    teacher: Network | None = None

    def rate_at(self, step: int) -> float:
        falling = 0.51 + 0.49 * math.cos(math.pi * step / self.steps)
        if self.as_the_paper:
            return falling * float(np.interp(step / self.steps, (0, PAPER_WARM_UP), (PAPER_FIRST_RATE, self.rate)))
        return falling * self.rate * min(1, (step + 1) / WARM_UP_STEPS)

    def optimiser(self, network: Network) -> torch.optim.Optimizer:
        groups = [
            {
                "params": [p for p in network.parameters() if p.requires_grad and (p.ndim > 1) == decays],
                "weight_decay": (PAPER_DECAY if self.as_the_paper else 0.03) * decays,
            }
            for decays in (True, False)
        ]
        if self.as_the_paper:
            return torch.optim.SGD(groups, self.rate, PAPER_MOMENTUM, nesterov=True)
        return torch.optim.AdamW(groups, self.rate, fused=True)


def fit(network: Network, lesson: Lesson, seed: int, state: Path, job: str, team: Team) -> Network:
    """On Ultralytics' loss. Returns the moving average of the weights.

    Each step draws from a generator of its own, so a resumed run ends where an unbroken one would.
    """
    device = best_device()
    teacher = Teacher(lesson.teacher, device) if lesson.teacher else None
    network = network.float().train().to(device, memory_format=torch.channels_last)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(".dfl." not in name)
    for layer in network.modules() if teacher else ():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()  # statistics of other pictures would shift every class
    average, criterion = ModelEMA(network, decay=0.995, tau=300), _criterion(network)
    optimiser, pool = lesson.optimiser(network), lesson.pool
    parts = {"network": network, "average": average.ema, "optimiser": optimiser} | ({"pool": pool} if pool else {})
    savepoint = Savepoint(state, job, team, **parts)
    average.updates, forward = savepoint.step, team.in_step(network)
    steps = range(savepoint.step, lesson.steps)
    bar, smoothed = progress(steps, "training", lesson.steps, savepoint.step, quiet=not team.leads), None
    for step in bar:
        if pool and pool.is_due(step):
            pool.renew(step, network)
        for group in optimiser.param_groups:
            group["lr"] = lesson.rate_at(step)
        crops = lesson.batch(np.random.default_rng([seed, step, team.rank]), step)
        images, labels, unlabelled = _tensors(crops, list(network.names.values()), device)
        output = forward(images)
        loss = criterion(without_unlabelled(output, unlabelled), labels)[0].sum()
        if teacher:
            clean = torch.tensor([not crop.patched for crop in crops], device=device)
            loss = loss + teacher.loss(images, output, unlabelled & clean[:, None])
        if not torch.isfinite(loss):
            raise UserError(f"the loss is not a number at step {step}; check the labels")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10.0 if lesson.as_the_paper else 10.0 * len(crops))
        optimiser.step()
        average.update(network)
        smoothed = loss.item() if smoothed is None else 0.97 * smoothed + 0.03 * loss.item()
        attacker = {"attacker": f"{pool.fresh_loss:.2f}"} if pool else {}
        bar.set_postfix({"loss": f"{smoothed / len(crops):.3f}"} | attacker, refresh=False)
        savepoint.reached(step + 1)
    return average.ema.cpu()


def _criterion(network: Network) -> Any:
    own, network.args = network.args, SimpleNamespace(box=7.5, cls=1.0, dfl=1.5, epochs=1)
    criterion, network.args = network.init_criterion(), own
    return criterion


def _tensors(
    crops: list[Crop], names: list[str], device: torch.device
) -> tuple[torch.Tensor, dict[str, torch.Tensor], torch.Tensor]:
    """Images, labels, and for each image the classes that it has no labels for."""
    images = torch.from_numpy(np.stack([crop.image[..., ::-1] for crop in crops])).to(device).permute(0, 3, 1, 2) / 255
    rows = [
        (index, names.index(o.label), *o.box.centre, o.box.width, o.box.height)
        for index, crop in enumerate(crops)
        for o in crop.objects
    ]
    table = torch.tensor(rows, dtype=torch.float32, device=device).reshape(-1, 6)
    labels = {"batch_idx": table[:, 0], "cls": table[:, 1:2], "bboxes": table[:, 2:] / images.shape[-1]}
    return images, labels, torch.tensor([[name not in crop.classes for name in names] for crop in crops], device=device)
