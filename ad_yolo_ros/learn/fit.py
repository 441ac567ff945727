"""The training loop that every method shares."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from ultralytics.utils.torch_utils import ModelEMA

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.backbone import BackboneYolo
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.feed import crops_ahead
from ad_yolo_ros.learn.losses import Guide, StepLoss, ultralytics_loss
from ad_yolo_ros.learn.network import Network
from ad_yolo_ros.learn.pool import PatchPool
from ad_yolo_ros.learn.resume import Savepoint
from ad_yolo_ros.learn.selection import Selection
from ad_yolo_ros.learn.team import Team
from ad_yolo_ros.learn.victim import Shield

WARM_UP_STEPS = 100
BACKBONE_SHARE = 0.3
"""Of the rate, for a pretrained backbone."""
SGD_WARM_UP = 10 / 300
"""From a tenth of the rate, over this share of the steps, as in Section 3.2.3 of the Ad_YOLO+ paper."""


class Sgd(NamedTuple):
    momentum: float
    decay: float


@dataclass(frozen=True)
class Lesson:
    """AdamW with warm-up and cosine decay, or SGD with a paper's momentum and decay."""

    batch: Callable[[Generator, int], list[Crop]]
    steps: int
    rate: float
    loss: Callable[[Network, Team], StepLoss] = ultralytics_loss
    sgd: Sgd | None = None
    pool: PatchPool | None = None
    guide: Guide | None = None
    selection: Selection | None = None

    def rate_at(self, step: int) -> float:
        falling = 0.51 + 0.49 * math.cos(math.pi * step / self.steps)
        if self.sgd:
            return falling * self.rate * float(np.interp(step / self.steps, (0, SGD_WARM_UP), (0.1, 1)))
        return falling * self.rate * min(1, (step + 1) / WARM_UP_STEPS)

    def optimiser(self, network: Network) -> torch.optim.Optimizer:
        pretrained = set(network.model[0].parameters()) if isinstance(network, BackboneYolo) else set()
        groups = [
            {
                "params": chosen,
                "weight_decay": (self.sgd.decay if self.sgd else 0.03) * decays,
                "share": BACKBONE_SHARE if slow else 1.0,
            }
            for decays, slow in itertools.product((True, False), repeat=2)
            if (
                chosen := [
                    p
                    for p in network.parameters()
                    if p.requires_grad and (p.ndim > 1, p in pretrained) == (decays, slow)
                ]
            )
        ]
        if self.sgd:
            return torch.optim.SGD(groups, self.rate, self.sgd.momentum, nesterov=True)
        return torch.optim.AdamW(groups, self.rate, fused=True)


def batches_of(
    batch: Callable[[Generator, int], list[Crop]],
    steps: range,
    seed: list[int],
    pool: PatchPool | None,
    attacked: Callable[[int], tuple[Network, Shield | None]],
) -> Iterator[list[Crop]]:
    """Each step draws from a generator of its own, so a resumed run ends where an unbroken one would."""
    for part in pool.rounds(steps) if pool else [steps]:
        if pool and pool.is_due(part.start):
            pool.renew(part.start, *attacked(part.start))
        yield from crops_ahead(lambda step: batch(np.random.default_rng([*seed, step]), step), part)


def fit(network: Network, lesson: Lesson, seed: int, state: Path, job: str, team: Team) -> Network:
    """Returns the moving average of the weights: the last, or the one that the lesson selects."""
    device = best_device()
    network = network.float().train().to(device, memory_format=torch.channels_last)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(".dfl." not in name)
    average = ModelEMA(network, decay=0.995, tau=300)
    optimiser, pool = lesson.optimiser(network), lesson.pool
    parts = {"network": network, "average": average.ema, "optimiser": optimiser}
    parts |= {name: part for name in ("pool", "guide", "selection") if (part := getattr(lesson, name))}
    savepoint = Savepoint(state, job, team, **parts)
    average.updates, step_loss = savepoint.step, lesson.loss(network, team)
    steps = range(savepoint.step, lesson.steps)
    bar, smoothed = progress(steps, "training", lesson.steps, savepoint.step, quiet=not team.leads), None
    batches = batches_of(lesson.batch, steps, [seed, team.rank], pool, lambda _: (network, None))
    for step, crops in zip(bar, batches, strict=True):
        for group in optimiser.param_groups:
            group["lr"] = group["share"] * lesson.rate_at(step)
        loss = step_loss(crops, step, np.random.default_rng([seed, team.rank, step, 1]))
        if not torch.isfinite(loss):
            raise UserError(f"the loss is not a number at step {step}; check the labels")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10.0 if lesson.sgd else 10.0 * len(crops))
        optimiser.step()
        average.update(network)
        smoothed = loss.item() if smoothed is None else 0.97 * smoothed + 0.03 * loss.item()
        attacker = {"attacker": f"{pool.fresh_loss:.2f}"} if pool else {}
        bar.set_postfix({"loss": f"{smoothed / len(crops):.3f}"} | attacker, refresh=False)
        if lesson.selection and team.leads:
            lesson.selection.consider(step + 1, average.ema)
        savepoint.reached(step + 1)
    if lesson.selection and team.leads:
        average.ema.load_state_dict(lesson.selection.best)
    return average.ema.cpu()
