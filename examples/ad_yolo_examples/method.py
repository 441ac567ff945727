"""`train --method noisy`: ordinary training, with Gaussian noise of `--budget` grey levels on every picture."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ad_yolo_ros import Step, TrainingMethod


class Noisy(TrainingMethod):
    def training_step(self, forward: Callable[..., Any], crops: list[Any], step: int, rng: np.random.Generator) -> Step:
        """Each crop has a BGR `image` and its `objects`. Drawing on `rng` alone lets an interrupted run resume."""
        images = np.stack([crop.image[..., ::-1] for crop in crops])
        noisy = (images + rng.normal(0, self.recipe.budget, images.shape)).clip(0, 255)
        device = next(self.model.parameters()).device
        return self.supervised(forward, crops, torch.tensor(noisy, device=device).permute(0, 3, 1, 2).float())
