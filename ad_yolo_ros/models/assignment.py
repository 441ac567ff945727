"""Two losses that need only a detector's candidates: one for dense ones, and one for a transformer's queries."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert, box_iou, complete_box_iou_loss, generalized_box_iou, generalized_box_iou_loss

from ad_yolo_ros.models.losses import NOBODY, Labels, Losses, silenced, with_background

CLASS_GAIN, BOX_GAIN = 0.5, 7.5
NO_OBJECT_WEIGHT, L1_GAIN, GIOU_GAIN = 0.1, 5.0, 2.0


def aligned_loss(boxes: Tensor, scores: Tensor, labels: Sequence[Labels], positives: int) -> Losses:
    """Task-aligned assignment (Feng et al., 2021), with no anchors: by each candidate's score and IoU alone.

    A score of exactly 0 says that the candidate cannot have that class.
    """
    raw = torch.log(scores + 1e-12) - torch.log((1 - scores).clamp(min=0) + 1e-7)
    goals, misfits = torch.zeros_like(scores), []
    owners = torch.full(scores.shape[:2], NOBODY, device=scores.device)
    for index, each in enumerate(labels):
        misfit = scores.new_zeros(scores.shape[1])
        if len(each.boxes):
            overlap = box_iou(each.boxes, boxes[index].detach()).nan_to_num()
            own = scores[index].detach().T[each.classes]
            merit = (own.clamp(min=1e-4).sqrt() * overlap**6 * (own > 0)).double()
            merit = merit * (merit >= merit.topk(min(positives, merit.shape[1])).values[:, -1:])
            at = merit.any(dim=0).nonzero()[:, 0]
            owners[index, at] = chosen = (overlap * (merit > 0))[:, at].argmax(dim=0)
            best = (overlap * (merit > 0)).amax(dim=1) / merit.amax(dim=1).clamp(min=1e-30)
            goals[index, at, each.classes[chosen]] = goal = (merit[chosen, at] * best[chosen]).float()
            misfit = misfit.index_put((at,), goal * complete_box_iou_loss(boxes[index, at], each.boxes[chosen]))
        misfits.append(misfit)
    errors = functional.binary_cross_entropy_with_logits(silenced(raw, labels), goals, reduction="none")
    return Losses(
        CLASS_GAIN * errors.sum(dim=2), BOX_GAIN * torch.stack(misfits), owners, goals.sum(dim=(1, 2)), boxes.detach(),
        with_background(raw), scores, [(raw, boxes / 16)],
    )  # fmt: skip


def query_candidates(logits: Tensor, shares: Tensor, images: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """From logits, which have one more column if they are for a softmax, and from centre and size in shares."""
    scores = logits.softmax(dim=2)[..., :classes] if logits.shape[2] > classes else logits.sigmoid()
    sides = torch._shape_as_tensor(images)[[3, 2, 3, 2]].to(shares)  # so that a traced graph takes any size
    return box_convert(shares, "cxcywh", "xyxy") * sides, scores


def set_loss(layers: Sequence[tuple[Tensor, Tensor]], images: Tensor, labels: Sequence[Labels], classes: int) -> Losses:
    """Hungarian matching (Carion et al., 2020) on each layer's logits and boxes. The last layer is the prediction.

    A softmax gets DETR's cross-entropy, and sigmoids get RT-DETR's varifocal loss.
    """
    counts = images.new_tensor([len(each.boxes) for each in labels])
    terms = [_matched(*layer, images, labels, classes, counts.sum().clamp(min=1)) for layer in layers]
    logits, shares = layers[-1]
    boxes, scores = query_candidates(logits, shares, images, classes)
    class_terms, box_terms, owners = (torch.cat(each, dim=1) for each in zip(*terms, strict=True))
    if logits.shape[2] == classes:
        return Losses(class_terms, box_terms, owners, counts, boxes.detach(), with_background(logits), scores)
    head = logits[..., :-1] - logits[..., -1:], 20 * shares
    return Losses(class_terms, box_terms, owners, counts, boxes.detach(), logits, scores, [head])


def _matched(
    logits: Tensor, shares: Tensor, images: Tensor, labels: Sequence[Labels], classes: int, objects: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    from scipy.optimize import linear_sum_assignment

    softmax, sides = logits.shape[2] > classes, images.new_tensor([images.shape[3], images.shape[2]] * 2)
    logits = torch.cat([silenced(logits[..., :classes], labels), logits[..., classes:]], dim=2)
    chances, corners = (
        (logits.softmax(2) if softmax else logits.sigmoid()).detach(),
        box_convert(shares, "cxcywh", "xyxy"),
    )
    owners = torch.full(logits.shape[:2], NOBODY, device=logits.device)
    wanted, goals, misfits = torch.full_like(owners, classes), torch.zeros_like(chances), []
    for index, each in enumerate(labels):
        truth = each.boxes / sides
        centred = box_convert(truth, "xyxy", "cxcywh")
        cost = L1_GAIN * torch.cdist(shares[index], centred, p=1) - GIOU_GAIN * generalized_box_iou(
            corners[index], truth
        )
        cost = (cost - chances[index][:, each.classes]).detach().nan_to_num().cpu()
        at, chosen = (torch.as_tensor(part, device=logits.device) for part in linear_sum_assignment(cost))
        owners[index, at], wanted[index, at] = chosen, each.classes[chosen]
        goals[index, at, each.classes[chosen]] = box_iou(corners[index, at], truth[chosen]).diagonal().detach()
        misfit = L1_GAIN * (shares[index, at] - centred[chosen]).abs().sum(dim=1)
        misfit = misfit + GIOU_GAIN * generalized_box_iou_loss(corners[index, at], truth[chosen])
        misfits.append(logits.new_zeros(logits.shape[1]).index_put((at,), misfit))
    if softmax:
        weights = torch.where(owners == NOBODY, NO_OBJECT_WEIGHT, 1.0)
        errors = functional.cross_entropy(logits.mT, wanted, reduction="none") * weights * objects / weights.sum()
    else:
        weights = torch.where(goals > 0, goals, 0.75 * chances**2)
        errors = functional.binary_cross_entropy_with_logits(logits, goals, weights, reduction="none").sum(dim=2)
    return errors, torch.stack(misfits), owners
