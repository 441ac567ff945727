"""The labels of a batch, and a detector's loss on it, by image and by object."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.core.boxes import Detection

NOBODY = -1
SILENT = -30.0
"""A logit that adds nothing to the loss."""
FAINT = 0.05
"""The least score of a candidate that counts as a prediction, as in Section 4.2 of the KGAT paper."""


@dataclass(frozen=True)
class Labels:
    """Of one image. The boxes are corners in the input's pixels."""

    boxes: Tensor
    classes: Tensor
    unlabelled: Tensor | None = None
    """Marks the classes that the image has no labels for. Their objects must not be taught as background."""

    @classmethod
    def of(
        cls,
        objects: Iterable[Detection],
        names: Sequence[str],
        device: torch.device,
        complete: Collection[str] | None = None,
    ) -> Labels:
        """Objects of other classes are left out. The labels are `complete` for these classes, or for all."""
        known = [each for each in objects if each.label in names and each.box.area]
        boxes = torch.tensor([each.box for each in known], dtype=torch.float32, device=device).reshape(-1, 4)
        classes = torch.tensor([names.index(each.label) for each in known], dtype=torch.long, device=device)
        missing = [complete is not None and name not in complete for name in names]
        return cls(boxes, classes, torch.tensor(missing, device=device) if any(missing) else None)


@dataclass(frozen=True)
class Losses:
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
    heads: Sequence[tuple[Tensor, Tensor]] = ()
    """To distil from, where candidates keep their places: each head's class logits, and its raw boxes."""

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


def silenced(logits: Tensor, labels: Sequence[Labels]) -> Tensor:
    """Images × candidates × classes, with no say for the classes that an image has no labels for."""
    if all(each.unlabelled is None for each in labels):
        return logits
    none = logits.new_zeros(logits.shape[2], dtype=torch.bool)
    marks = torch.stack([none if each.unlabelled is None else each.unlabelled for each in labels])
    return logits.masked_fill(marks[:, None], SILENT)


def with_background(logits: Tensor) -> Tensor:
    """For a family with a sigmoid for each class: the logit at which a candidate is too faint to count."""
    return functional.pad(logits, (0, 1), value=math.log(FAINT / (1 - FAINT)))
