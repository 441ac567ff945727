"""Keeps training from erasing the classes that a picture has no labels for."""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.learn.network import Network

SILENT = -30.0
"""A logit that adds nothing to the loss."""
KEEP_WEIGHT = 3.0


def _heads(output: Any) -> list[dict[str, Tensor]]:
    """An end-to-end network has two."""
    output = output[1] if isinstance(output, tuple) else output
    return [output["one2many"], output["one2one"]] if "one2one" in output else [output]


def without_unlabelled(output: Any, unlabelled: Tensor) -> Any:
    """So that an object of such a class is not taught as background. `unlabelled` is images × classes."""
    heads = [head | {"scores": head["scores"].masked_fill(unlabelled[..., None], SILENT)} for head in _heads(output)]
    return dict(zip(("one2many", "one2one"), heads, strict=True)) if len(heads) == 2 else heads[0]


class Teacher:
    """The starting model. Where there are no labels, the network learns to answer as it did (Li and Hoiem, 2016)."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network = copy.deepcopy(network).float().eval().requires_grad_(False).to(device)
        self._known = len(network.names)

    def loss(self, images: Tensor, output: Any, unlabelled: Tensor) -> Tensor:
        """Summed over the images, as Ultralytics' loss is."""
        chosen = unlabelled[:, : self._known].any(dim=1)
        if not chosen.any():
            return images.new_zeros(())
        mask, total = unlabelled[chosen, : self._known, None], images.new_zeros(())
        for own, old in zip(_heads(output), _heads(self._network(images[chosen])), strict=True):
            logits, wanted = own["scores"][chosen, : self._known], old["scores"].sigmoid() * mask
            weight = wanted.sum().clamp(min=1)
            firing = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
            # The logits of classes that never fire in these pictures are all that there is of them.
            silent = functional.smooth_l1_loss(logits, old["scores"], reduction="none")
            boxes = functional.smooth_l1_loss(own["boxes"][chosen], old["boxes"], reduction="none").mean(dim=1)
            total = total + ((firing * mask).sum() + (boxes * wanted.amax(dim=1)).sum()) / weight
            total = total + (silent * mask).sum() / (mask.sum() * logits.shape[2]) + boxes.mean()
        return KEEP_WEIGHT * total * chosen.sum()
