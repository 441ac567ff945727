"""PGD on the detector's own losses. Pixels run from 0 to 255."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from ad_yolo_ros.attacks.pixel.white_box import Scene, WhiteBox, by_image, gradient
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.models.losses import NOBODY, Labels, Losses

CWA_CLIP, HIDE_IOU = 6.0, 0.3
Loss = Callable[[Losses, Sequence[Labels]], Tensor]


def class_wise(judged: Losses, labels: Sequence[Labels]) -> Tensor:
    """Chen et al., 2021: terms are clipped, so that none leads, and each class counts alike, the background too."""
    terms, losses = judged.class_terms.clamp(max=CWA_CLIP) + judged.box_terms.clamp(max=CWA_CLIP), []
    for own, owners, each in zip(terms, judged.owners, labels, strict=True):
        slots = len(each.classes) + 1
        sums = own.new_zeros(slots).index_add(0, owners - NOBODY, own)
        counts = torch.bincount(owners - NOBODY, minlength=slots)[1:]
        by_object = sums[1:] / counts.clamp(min=1)
        by_class = [by_object[each.classes == index].mean() for index in each.classes.unique()]
        losses.append(torch.stack([sums[0] / counts.sum().clamp(min=1), *by_class]).mean())
    return torch.stack(losses)


def hiding(judged: Losses, labels: Sequence[Labels]) -> Tensor:
    """Lowers the best candidate on each object. A training loss also rises with a second box on it, which is a hit."""
    losses = []
    for boxes, logits, each in zip(judged.boxes, judged.logits, labels, strict=True):
        margins = (logits[:, each.classes] - logits[:, -1:]).masked_fill(box_iou(boxes, each.boxes) < HIDE_IOU, -30)
        losses.append(-functional.softplus(margins.logsumexp(dim=0)).sum())
    return torch.stack(losses)


LOSSES: dict[str, Loss] = {
    "pgd": lambda judged, _: judged.loss,
    "cls": lambda judged, _: judged.class_loss,
    "loc": lambda judged, _: judged.box_loss,
    "cwa": class_wise,
    "hide": hiding,
}


def pgd(scene: Scene, name: str, budget: int, steps: int, rng: Generator, keep_best: bool = True) -> Tensor:
    """From a random start, in steps of a quarter of the budget, or larger ones if they are too few to cross it.

    `mtd` (Zhang and Wang, 2019) is, for each image, whichever of `cls` and `loc` raises the total loss more.
    """
    blank = scene.no_change()
    start = scene.within(blank.new_tensor(rng.integers(-budget, budget + 1, blank.shape)), budget)
    if name != "mtd":
        return _ascend(scene, LOSSES[name], start, budget, steps, keep_best)
    one, other = (_ascend(scene, LOSSES[each], start, budget, steps, keep_best) for each in ("cls", "loc"))
    with torch.no_grad():
        return by_image(scene.judge(one).loss >= scene.judge(other).loss, one, other)


def _ascend(scene: Scene, loss: Loss, change: Tensor, budget: int, steps: int, keep_best: bool) -> Tensor:
    """Each iterate is judged as the 8-bit image that it would be."""
    stride = budget * max(0.25, 1.25 / steps)
    best, highest = change, change.new_full((len(change),), -torch.inf)
    for step in range(steps + keep_best):
        rounded = change.round().requires_grad_(step < steps)
        value = loss(scene.judge(scene.clean + rounded), scene.labels)
        best, highest = by_image(value > highest, rounded.detach(), best), torch.maximum(value.detach(), highest)
        if step < steps:
            change = scene.within(change + stride * gradient(value, rounded).sign(), budget)
    return scene.clean + (best if keep_best else change.round())


class Pgd(WhiteBox):
    """The attack's name chooses the loss."""

    def change(self, scene: Scene, objects: Sequence[Detection], rng: Generator) -> Tensor:
        return pgd(scene, self.settings.attack, self.settings.budget, self.settings.attack_steps, rng)
