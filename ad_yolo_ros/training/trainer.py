"""The training loop that every method shares."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ultralytics.utils.torch_utils import ModelEMA

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.checkpoint import read_checkpoint, write_checkpoint
from ad_yolo_ros.models.device import best_device, channels_last
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.checkpointing import Checkpointer
from ad_yolo_ros.training.loader import crops_ahead
from ad_yolo_ros.training.methods.base import TrainingMethod
from ad_yolo_ros.training.selection import Selection
from ad_yolo_ros.training.session import Training


def fit(method: TrainingMethod, stage: str) -> Any:
    """Returns the trained module. It saves its state in `stage.resume`, and goes on from there."""
    training, group, recipe, device = method.training, method.training.group, method.recipe, best_device()
    model: Any = channels_last(method.prepare_model().float().train().to(device))
    method.model, is_detector = model, isinstance(model, DetectorModel)
    schedule, parts = method.schedule(), model.param_groups() if is_detector else [(list(model.parameters()), 1.0)]
    top_rate = model.top_rate if is_detector and not recipe.preset else math.inf
    schedule = replace(schedule, rate=recipe.rate or min(schedule.rate, top_rate))
    model.requires_grad_(False)
    for parameter in itertools.chain(*(parameters for parameters, _ in parts)):
        parameter.requires_grad_(True)
    average, optimiser = ModelEMA(model, decay=0.995 * schedule.averaged, tau=300), schedule.optimiser(parts)
    saved = {"network": model, "average": average.ema, "optimiser": optimiser, "method": method}
    selection = Selection.of(training, method.budget) if recipe.select_on and stage == "model" else None
    saved |= {"selection": selection} if selection else {}
    checkpointer = Checkpointer(training.folder / f"{stage}.resume", training.job, group, **saved)
    average.updates, model.quick, forward = checkpointer.step, True, group.in_step(model)
    steps = range(checkpointer.step, training.steps)
    bar, smoothed = progress(steps, "training", training.steps, checkpointer.step, quiet=not group.leads), None
    for step, crops in zip(bar, _batches(method, steps, [recipe.seed, group.rank]), strict=True):
        for each in optimiser.param_groups:
            each["lr"] = each["share"] * schedule.rate_at(step, training.steps)
        rng = np.random.default_rng([recipe.seed, group.rank, step, 1])
        torch.manual_seed(int(rng.integers(2**31)))  # for dropout, and for Faster R-CNN's regions
        done = method.training_step(forward, crops, step, rng)
        loss = done.losses.sum() + done.penalty
        if not torch.isfinite(loss):
            raise UserError(f"the loss is not a number at step {step}; check the labels")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0 if schedule.momentum else 10.0 * len(crops))
        optimiser.step()
        average.update(model)
        smoothed = loss.item() if smoothed is None else 0.97 * smoothed + 0.03 * loss.item()
        bar.set_postfix({"loss": f"{smoothed / len(crops):.4g}"} | method.progress(), refresh=False)
        if selection and group.leads:
            selection.consider(step + 1, average.ema)
        checkpointer.reached(step + 1)
    if selection and group.leads:
        average.ema.load_state_dict(selection.best)
        (training.folder / "selection.json").write_text(json.dumps(selection.scores, indent=2) + "\n")
    return average.ema.cpu()


def reference_model(training: Training) -> tuple[DetectorModel, str]:
    """The given weights, or else a model from ordinary training, which an interrupted run may have left."""
    if training.recipe.weights:
        return training.start, training.recipe.weights
    path, group = training.folder / "reference.pt", training.group
    if not group.from_leader(path.exists):
        trained = fit(TrainingMethod(training), "reference")
        group.from_leader(lambda: write_checkpoint(trained, path))
    group.from_leader(lambda: path.with_suffix(".resume").unlink(missing_ok=True))
    return group.from_leader(lambda: read_checkpoint(path)), str(path)


def _batches(method: TrainingMethod, steps: range, seed: list[int]) -> Iterator[list[Crop]]:
    """Each step draws from a generator of its own, so a resumed run ends where an unbroken one would."""
    for part in method.rounds(steps):
        yield from crops_ahead(lambda step: method.batch(np.random.default_rng([*seed, step]), step), part)
