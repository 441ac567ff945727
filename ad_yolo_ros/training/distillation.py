"""Keeps training from erasing the classes that a picture has no labels for."""

from __future__ import annotations

import copy

import numpy as np
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.device import best_device
from ad_yolo_ros.models.losses import Labels, Losses

KEEP_WEIGHT = 3.0


class Teacher:
    """The starting model. Where there are no labels, the network learns to answer as it did (Li and Hoiem, 2016)."""

    def __init__(self, model: DetectorModel) -> None:
        self._model = copy.deepcopy(model).float().eval().requires_grad_(False).to(best_device())
        self._known = len(model.names)

    def loss(self, images: Tensor, output: Losses, unlabelled: Tensor) -> Tensor:
        """Summed over the images. `unlabelled` is images × classes."""
        chosen, total = unlabelled[:, : self._known].any(dim=1), images.new_zeros(())
        if not (chosen.any() and output.heads):
            return total
        mask, nothing = unlabelled[chosen, None, : self._known], Labels.of((), (), images.device)
        (old_logits, old_boxes), *_ = self._model.loss(images[chosen], [nothing] * len(mask)).heads
        wanted = old_logits.sigmoid() * mask
        weight, own = wanted.sum().clamp(min=1), np.s_[chosen, : old_logits.shape[1]]
        for logits, boxes in output.heads:
            logits = logits[own][..., : self._known]
            firing = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
            # The logits of classes that never fire in these pictures are all that there is of them.
            silent = functional.smooth_l1_loss(logits, old_logits, reduction="none")
            moved = functional.smooth_l1_loss(boxes[own], old_boxes, reduction="none").mean(dim=2)
            total = total + ((firing * mask).sum() + (moved * wanted.amax(dim=2)).sum()) / weight
            total = total + (silent * mask).sum() / (mask.sum() * logits.shape[1]) + moved.mean()
        return KEEP_WEIGHT * total * chosen.sum()
