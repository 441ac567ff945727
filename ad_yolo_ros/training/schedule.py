"""The optimiser, and its rate at each step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

SGD_WARM_UP = 10 / 300
"""From a tenth of the rate, over this share of the steps, as in Section 3.2.3 of the Ad_YOLO+ paper."""


@dataclass(frozen=True)
class Schedule:
    """AdamW with warm-up and cosine decay or, with a `momentum`, a paper's SGD."""

    rate: float
    decay: float = 0.03
    momentum: float = 0.0
    warm_up_steps: int = 100
    averaged: bool = True
    """Whether the result is the moving average of the weights."""

    def rate_at(self, step: int, steps: int) -> float:
        falling = 0.51 + 0.49 * math.cos(math.pi * step / steps)
        if self.momentum:
            return falling * self.rate * float(np.interp(step / steps, (0, SGD_WARM_UP), (0.1, 1)))
        return falling * self.rate * min(1, (step + 1) / self.warm_up_steps)

    def optimiser(self, parts: Sequence[tuple[list[nn.Parameter], float]]) -> torch.optim.Optimizer:
        """Of parameters, each with its share of the rate. Biases and norms do not decay."""
        groups = [
            {"params": chosen, "weight_decay": self.decay * decays, "share": share}
            for decays in (True, False)
            for parameters, share in parts
            if (chosen := [each for each in parameters if (each.ndim > 1) == decays])
        ]
        if self.momentum:
            return torch.optim.SGD(groups, self.rate, self.momentum, nesterov=True)
        return torch.optim.AdamW(groups, self.rate, fused=True)
