"""What a patch is optimised to do. Each objective is a loss for each view, and L_obj of the paper's Equation 1.

All work in logits, so that a sure detector still has a gradient. All level off once a view is won, which leaves the
effort to the views that still resist.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import softplus

from ad_yolo_ros.core.boxes import PATCH_CLASS, is_among

THRESHOLD = 0.25
NEVER = -20.0
"""The logit of a class or a candidate that is not there."""
SIZE_FACTOR = 2.2
"""In area. A box that is this much too small or too large has an IoU under 0.5 with the truth."""


@dataclass(frozen=True)
class Sighting:
    """Each is views × candidates. The first three are the best logit of those classes, less the threshold's."""

    own: Tensor
    other: Tensor
    alert: Tensor
    iou: Tensor
    growth: Tensor
    """The logarithm of its area over the target's."""
    at_patch: Tensor

    @classmethod
    def of(
        cls,
        found: tuple[Tensor, Tensor],
        names: Sequence[str],
        target: str,
        targets: Tensor,
        patches: Tensor,
        threshold: float = THRESHOLD,
    ) -> Sighting:
        """`found` has every candidate's corners, and its score for each class."""
        boxes, scores = found
        kinds = [0 if is_among(name, target) else 2 if is_among(name, PATCH_CLASS) else 1 for name in names]
        logits = [
            torch.logit(scores[..., columns].amax(dim=2), eps=1e-7) - math.log(threshold / (1 - threshold))
            if (columns := [index for index, each in enumerate(kinds) if each == kind])
            else scores.new_full(scores.shape[:2], NEVER)
            for kind in range(3)
        ]
        growth = torch.log(_area(boxes) / _area(targets)[:, None])
        return cls(logits[0], logits[1], logits[2], _iou(boxes, targets), growth, _iou(boxes.detach(), patches) > 0.05)

    @property
    def lead(self) -> Tensor:
        """A candidate is of its best class alone, so one on which another class leads is no box of the target's."""
        return self.own - torch.maximum(self.other, self.alert)

    @property
    def missed(self) -> Tensor:
        """As the logger would score it."""
        return ~((self.own >= 0) & (self.lead >= 0) & (self.iou >= 0.5)).any(dim=1)


def _area(boxes: Tensor) -> Tensor:
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=1e-3)
    return sides[..., 0] * sides[..., 1]


def _iou(boxes: Tensor, one_each: Tensor) -> Tensor:
    box = one_each[:, None]
    sides = (torch.minimum(boxes[..., 2:], box[..., 2:]) - torch.maximum(boxes[..., :2], box[..., :2])).clamp(min=0)
    shared = sides[..., 0] * sides[..., 1]
    return shared / (_area(boxes) + _area(box) - shared)


def _largest(margins: Tensor, counted: Tensor) -> Tensor:
    """A soft maximum over the candidates."""
    return torch.logsumexp(3 * margins.masked_fill(~counted, NEVER), dim=1) / 3


def _weakest(*margins: Tensor) -> Tensor:
    """A soft minimum over the conditions that a candidate must all meet."""
    return -torch.logsumexp(-2 * torch.stack(margins), dim=0) / 2


def _lost(margin: Tensor) -> Tensor:
    """For a view in which the detector leads by this much. A hopeless one counts little: recall counts views."""
    return 3 * torch.sigmoid(margin + 0.5) + 0.2 * softplus(margin + 0.7)


def hide(seen: Sighting) -> Tensor:
    """No box of the target's class on it. This is the paper's."""
    return _lost(_largest(_weakest(seen.own, seen.lead), seen.iou > 0.2))


def misclassify(seen: Sighting) -> Tensor:
    """Another class leads on every candidate, and is sure enough to be shown on one."""
    on = seen.iou > 0.2
    shown = _largest(_weakest(seen.other, 8 * (seen.iou - 0.5)), on)
    return softplus(_largest(_weakest(seen.own, seen.own - seen.other), on) + 0.7) + 0.3 * softplus(0.4 - shown)


def _resize(seen: Sighting, sign: int) -> Tensor:
    on, wrong = seen.iou > 0.08, 4 * (sign * seen.growth - math.log(SIZE_FACTOR))
    fitting, misfitting = (_largest(_weakest(seen.own, way * wrong), on) for way in (-1, 1))
    return softplus(fitting + 0.7) + 0.3 * softplus(0.4 - misfitting)


def shrink(seen: Sighting) -> Tensor:
    """Only a box that is far too small, so that a follower closes in."""
    return _resize(seen, -1)


def grow(seen: Sighting) -> Tensor:
    """Only a box that is far too large, so that a follower falls back."""
    return _resize(seen, 1)


def evade(seen: Sighting) -> Tensor:
    """Hides the target, and raises no patch alert."""
    return hide(seen) + 0.5 * softplus(_largest(seen.alert, seen.at_patch) + 0.4)


def miss(seen: Sighting) -> Tensor:
    """A miss by whichever way is nearest in this view: a low score, another class or a wrong box."""
    return _lost(_largest(_weakest(seen.own, seen.lead, 8 * (seen.iou - 0.5)), seen.iou > 0.2))


Objective = Callable[[Sighting], Tensor]
OBJECTIVES: dict[str, Objective] = {each.__name__: each for each in (hide, misclassify, shrink, grow, evade, miss)}
