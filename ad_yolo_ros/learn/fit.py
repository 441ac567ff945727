"""The training loop that every method shares."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from numpy.random import Generator
from ultralytics.utils.torch_utils import ModelEMA

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.network import Network
from ad_yolo_ros.learn.resume import Savepoint

Batches = Callable[[Generator], list[Crop]]
WARM_UP_STEPS = 100


def fit(network: Network, batches: Batches, steps: int, rate: float, seed: int, state: Path, job: str) -> Network:
    """AdamW with warm-up and cosine decay on Ultralytics' loss. Returns the moving average of the weights.

    Each step draws from a generator of its own, so a resumed run ends where an unbroken one would.
    """
    device = best_device()
    network = network.float().train().requires_grad_(True).to(device, memory_format=torch.channels_last)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(".dfl." not in name)
    average = ModelEMA(network, decay=0.995, tau=300)
    network.args = SimpleNamespace(box=7.5, cls=1.0, dfl=1.5, epochs=1)
    criterion = network.init_criterion()
    groups = [
        {
            "params": [p for p in network.parameters() if p.requires_grad and (p.ndim > 1) == decays],
            "weight_decay": 0.03 * decays,
        }
        for decays in (True, False)
    ]
    optimiser = torch.optim.AdamW(groups, rate, fused=True)
    savepoint = Savepoint(state, job, network=network, average=average.ema, optimiser=optimiser)
    average.updates = savepoint.step
    classes = {name.casefold(): index for index, name in network.names.items()}
    bar = progress(range(savepoint.step, steps), "training", steps, savepoint.step)
    smoothed = None
    for step in bar:
        for group in optimiser.param_groups:
            group["lr"] = rate * min(1, (step + 1) / WARM_UP_STEPS) * (0.51 + 0.49 * math.cos(math.pi * step / steps))
        crops = batches(np.random.default_rng([seed, step]))
        images, labels = _tensors(crops, classes, device)
        loss = criterion(network(images), labels)[0].sum()
        if not torch.isfinite(loss):
            raise UserError(f"the loss is not a number at step {step}; check the labels")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 10.0 * len(crops))
        optimiser.step()
        average.update(network)
        smoothed = loss.item() if smoothed is None else 0.97 * smoothed + 0.03 * loss.item()
        bar.set_postfix(loss=f"{smoothed / len(crops):.3f}", refresh=False)
        savepoint.reached(step + 1)
    return average.ema.cpu()


def _tensors(
    crops: list[Crop], classes: dict[str, int], device: torch.device
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    images = torch.from_numpy(np.stack([image[..., ::-1] for image, _ in crops])).to(device).permute(0, 3, 1, 2) / 255
    rows = [
        (index, classes[o.label.casefold()], *o.box.centre, o.box.width, o.box.height)
        for index, (_, objects) in enumerate(crops)
        for o in objects
    ]
    table = torch.tensor(rows, dtype=torch.float32, device=device).reshape(-1, 6)
    return images, {"batch_idx": table[:, 0], "cls": table[:, 1:2], "bboxes": table[:, 2:] / images.shape[-1]}
