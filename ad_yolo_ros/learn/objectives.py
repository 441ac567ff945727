"""What a patch is optimised to do. Each objective is a loss on one view, and L_obj of the paper's Equation 1.

All work in logits, so that a sure detector still has a gradient. All level off once a view is won, which leaves the
effort to the views that still resist.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus
from torchvision.ops import box_area, box_iou

from ad_yolo_ros.core.boxes import Box

THRESHOLD = 0.25
NEVER = -20.0
"""The logit of a class or a candidate that is not there."""
SIZE_FACTOR = 2.2
"""In area. A box that is this much too small or too large has an IoU under 0.5 with the truth."""


@dataclass(frozen=True)
class Sighting:
    """Every candidate of one view: corners in input pixels, and a score for each class."""

    boxes: Tensor
    scores: Tensor
    target_class: int
    patch_class: int | None
    target: Box
    patch: Box

    def near(self, box: Box, least_iou: float) -> Sighting:
        kept = box_iou(self.boxes.detach(), self.boxes.new_tensor([box]))[:, 0] > least_iou
        return Sighting(
            self.boxes[kept], self.scores[kept], self.target_class, self.patch_class, self.target, self.patch
        )

    def over_threshold(self, index: int) -> Tensor:
        return _logit(self.scores[:, index]) - math.log(THRESHOLD / (1 - THRESHOLD))

    def over_rivals(self, patch_too: bool) -> Tensor:
        """A candidate is of its best class alone, so one on which another class leads is no box of the target's."""
        logits = _logit(self.scores)
        out = [self.target_class] + ([] if patch_too or self.patch_class is None else [self.patch_class])
        rivals = logits.index_fill(1, torch.tensor(out, device=logits.device), NEVER)
        return logits[:, self.target_class] - rivals.amax(dim=1)

    @property
    def iou(self) -> Tensor:
        return box_iou(self.boxes, self.boxes.new_tensor([self.target]))[:, 0]

    @property
    def missed(self) -> bool:
        """As the logger would score it."""
        best, classes = self.scores.max(dim=1)
        return not bool(((best >= THRESHOLD) & (classes == self.target_class) & (self.iou >= 0.5)).any())


def _logit(scores: Tensor) -> Tensor:
    return torch.logit(scores, eps=1e-7)


def _largest(margins: Tensor) -> Tensor:
    """A soft maximum over the candidates."""
    return torch.logsumexp(3 * torch.cat([margins, margins.new_tensor([NEVER])]), dim=0) / 3


def _weakest(*margins: Tensor) -> Tensor:
    """A soft minimum over the conditions that a candidate must all meet."""
    return -torch.logsumexp(-2 * torch.stack(margins), dim=0) / 2


def _lost(margin: Tensor) -> Tensor:
    """For a view in which the detector leads by this much. A hopeless one counts little: recall counts views."""
    return 3 * torch.sigmoid(margin + 0.5) + 0.2 * softplus(margin + 0.7)


def hide(view: Sighting) -> Tensor:
    """No box of the target's class on it. This is the paper's."""
    on = view.near(view.target, 0.2)
    return _lost(_largest(_weakest(on.over_threshold(view.target_class), on.over_rivals(patch_too=True))))


def misclassify(view: Sighting) -> Tensor:
    """Another class leads on every candidate, and is sure enough to be shown on one."""
    on = view.near(view.target, 0.2)
    lead, level = on.over_rivals(patch_too=False), on.over_threshold(view.target_class)
    shown = _largest(_weakest(level - lead, 8 * (on.iou - 0.5)))
    return softplus(_largest(_weakest(level, lead)) + 0.7) + 0.3 * softplus(0.4 - shown)


def _resize(view: Sighting, sign: int) -> Tensor:
    on = view.near(view.target, 0.08)
    level = on.over_threshold(view.target_class)
    wrong = 4 * (sign * torch.log(box_area(on.boxes) / view.target.area) - math.log(SIZE_FACTOR))
    return softplus(_largest(_weakest(level, -wrong)) + 0.7) + 0.3 * softplus(0.4 - _largest(_weakest(level, wrong)))


def shrink(view: Sighting) -> Tensor:
    """Only a box that is far too small, so that a follower closes in."""
    return _resize(view, -1)


def grow(view: Sighting) -> Tensor:
    """Only a box that is far too large, so that a follower falls back."""
    return _resize(view, 1)


def evade(view: Sighting) -> Tensor:
    """Hides the target, and raises no patch alert."""
    if view.patch_class is None:
        return hide(view)
    return hide(view) + 0.5 * softplus(_largest(view.near(view.patch, 0.05).over_threshold(view.patch_class)) + 0.4)


def miss(view: Sighting) -> Tensor:
    """A miss by whichever way is nearest in this view: a low score, another class or a wrong box."""
    on = view.near(view.target, 0.2)
    margins = on.over_threshold(view.target_class), on.over_rivals(patch_too=True), 8 * (on.iou - 0.5)
    return _lost(_largest(_weakest(*margins)))


Objective = Callable[[Sighting], Tensor]
OBJECTIVES: dict[str, Objective] = {each.__name__: each for each in (hide, misclassify, shrink, grow, evade, miss)}
