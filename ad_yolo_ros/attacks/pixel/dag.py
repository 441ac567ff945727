"""Dense adversary generation. Pixels run from 0 to 255."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from ad_yolo_ros.attacks.pixel.white_box import Scene, WhiteBox, by_image, gradient
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.models.losses import FAINT, Labels, Losses

DAG_STEP, DAG_IOU = 0.5, 0.1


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
        best, fewest = by_image(counts < fewest, rounded.detach(), best), torch.minimum(counts, fewest)
        if step == steps or not counts.any():
            break
        push = gradient(torch.cat(margins), rounded)
        change = scene.within(change + DAG_STEP * push / push.abs().amax((1, 2, 3), True).clamp(min=1e-30), budget)
    return scene.clean + best


def _still_right(judged: Losses, image: int, labels: Labels, turns: np.typing.ArrayLike) -> Tensor:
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


class Dag(WhiteBox):
    def change(self, scene: Scene, objects: Sequence[Detection], rng: Generator) -> Tensor:
        return dag(scene, self.settings.budget, self.settings.attack_steps, rng)
