"""The one protocol between a family of detectors and all that trains or attacks one by its own loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ad_yolo_ros.core.boxes import Box, Detection

NOBODY = -1
FAINT = 0.05
"""The least score of a candidate that counts as a prediction, as in Section 4.2 of the KGAT paper."""


@dataclass(frozen=True)
class Labels:
    """Of one image. The boxes are corners in the input's pixels."""

    boxes: Tensor
    classes: Tensor

    @classmethod
    def of(cls, objects: Iterable[Detection], names: Sequence[str], device: torch.device) -> Labels:
        """Objects of other classes are left out."""
        known = [each for each in objects if each.label in names and each.box.area]
        boxes = torch.tensor([each.box for each in known], dtype=torch.float32, device=device).reshape(-1, 4)
        return cls(boxes, torch.tensor([names.index(each.label) for each in known], dtype=torch.long, device=device))


@dataclass(frozen=True)
class Judgement:
    """Of a batch: the family's own loss, term by term, and every candidate box before NMS."""

    class_terms: Tensor
    box_terms: Tensor
    owners: Tensor
    """All three are images × terms. An owner is the object that a term is about, or `NOBODY`."""
    counts: Tensor
    """For each image, its part of what the family divides the loss by."""
    boxes: Tensor
    logits: Tensor
    """Images × candidates × classes, and last the background."""
    scores: Tensor

    @property
    def class_loss(self) -> Tensor:
        """Like the next two, for each image as if it were alone."""
        return self.class_terms.sum(dim=1) / self.counts.clamp(min=1)

    @property
    def box_loss(self) -> Tensor:
        return self.box_terms.sum(dim=1) / self.counts.clamp(min=1)

    @property
    def loss(self) -> Tensor:
        return self.class_loss + self.box_loss

    @property
    def shares(self) -> Tensor:
        """Each image's part of the batch's loss. They add up to the loss that the family trains on."""
        return (self.class_terms + self.box_terms).sum(dim=1) / self.counts.sum().clamp(min=1)

    def candidates(self, image: int, names: Sequence[str], least: float, most: int) -> list[Detection]:
        scores, classes = self.scores[image].detach().max(dim=1)
        best = scores.topk(min(most, int((scores >= least).sum()))).indices
        rows = zip(self.boxes[image, best].tolist(), classes[best].tolist(), scores[best].tolist(), strict=True)
        return [Detection(Box(*box), names[index], score) for box, index, score in rows]


class Judge(Protocol):
    """A torch module around a network. Images are RGB from 0 to 1. It works alike in training and in eval mode."""

    def __call__(self, images: Tensor, labels: Sequence[Labels]) -> Judgement: ...
