"""Attacks on every pixel within a budget: PGD on the detector's own losses, and DAG. Pixels run from 0 to 255."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from ad_yolo_ros.learn.judgement import FAINT, NOBODY, Judge, Judgement, Labels

CWA_CLIP, HIDE_IOU = 6.0, 0.3
DAG_STEP, DAG_IOU = 0.5, 0.1
Loss = Callable[[Judgement, Sequence[Labels]], Tensor]


def class_wise(judged: Judgement, labels: Sequence[Labels]) -> Tensor:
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


def hiding(judged: Judgement, labels: Sequence[Labels]) -> Tensor:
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


def gradient(value: Tensor, of: Tensor) -> Tensor:
    """The weights get none. It is zero where the value does not depend on the pixels, as with no objects."""
    found = torch.autograd.grad(value.sum(), of, allow_unused=True)[0] if value.requires_grad else None
    return torch.zeros_like(of) if found is None else found.nan_to_num()


@dataclass(frozen=True)
class Scene:
    """A batch of clean images with their labels, and the detector's judgement of any pixels in their place."""

    clean: Tensor
    labels: Sequence[Labels]
    judge: Callable[[Tensor], Judgement]

    @classmethod
    def of_inputs(cls, clean: Tensor, labels: Sequence[Labels], judge: Judge) -> Scene:
        """For images that are of the network's input size already."""
        return cls(clean, labels, lambda pixels: judge(pixels / 255, labels))

    def no_change(self) -> Tensor:
        """With one channel for grey images, so that they stay grey."""
        grey = bool((self.clean == self.clean[:, :1]).all())
        return torch.zeros_like(self.clean[:, : 1 if grey else 3])

    def within(self, change: Tensor, budget: float) -> Tensor:
        clean = self.clean[:, : change.shape[1]]
        return (clean + change.clamp(-budget, budget)).clamp(0, 255) - clean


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
        return _where(scene.judge(one).loss >= scene.judge(other).loss, one, other)


def _ascend(scene: Scene, loss: Loss, change: Tensor, budget: int, steps: int, keep_best: bool) -> Tensor:
    """Each iterate is judged as the 8-bit image that it would be."""
    stride = budget * max(0.25, 1.25 / steps)
    best, highest = change, change.new_full((len(change),), -torch.inf)
    for step in range(steps + keep_best):
        rounded = change.round().requires_grad_(step < steps)
        value = loss(scene.judge(scene.clean + rounded), scene.labels)
        best, highest = _where(value > highest, rounded.detach(), best), torch.maximum(value.detach(), highest)
        if step < steps:
            change = scene.within(change + stride * gradient(value, rounded).sign(), budget)
    return scene.clean + (best if keep_best else change.round())


def dag(scene: Scene, budget: int, steps: int, rng: Generator) -> Tensor:
    """Xie et al., 2017: pushes each candidate that is still right towards a wrong class, one for each object.

    With only one class, the wrong one is the background. The iterate with the fewest right candidates is kept.
    """
    change = best = scene.no_change()
    fewest, turns = change.new_full((len(change),), torch.inf), [rng.random(len(e.classes)) for e in scene.labels]
    for step in range(steps + 1):
        rounded = change.round().requires_grad_(True)
        judged = scene.judge(scene.clean + rounded)
        margins = [_still_right(judged, index, each, turns[index]) for index, each in enumerate(scene.labels)]
        counts = change.new_tensor([len(each) for each in margins])
        best, fewest = _where(counts < fewest, rounded.detach(), best), torch.minimum(counts, fewest)
        if step == steps or not counts.any():
            break
        push = gradient(torch.cat(margins), rounded)
        change = scene.within(change + DAG_STEP * push / push.abs().amax((1, 2, 3), True).clamp(min=1e-30), budget)
    return scene.clean + best


def _still_right(judged: Judgement, image: int, labels: Labels, turns: np.typing.ArrayLike) -> Tensor:
    """The wrong class's lead over the right one, for each such candidate."""
    logits, (scores, leading) = judged.logits[image], judged.scores[image].max(dim=1)
    if not len(labels.classes):
        return logits[:0, 0]
    count = logits.shape[1] - 1
    shifts = 1 + (logits.new_tensor(turns) * (count - 1)).long()
    wrong = (labels.classes + shifts) % count if count > 1 else labels.classes + 1
    overlap, objects = box_iou(judged.boxes[image], labels.boxes).max(dim=1)
    right = (overlap > DAG_IOU) & (leading == labels.classes[objects]) & (scores >= FAINT)
    signs = functional.one_hot(wrong, count + 1) - functional.one_hot(labels.classes, count + 1)
    return (logits[right] * signs[objects[right]]).sum(dim=1)


def _where(chosen: Tensor, one: Tensor, other: Tensor) -> Tensor:
    return torch.where(chosen[:, None, None, None], one, other)
