"""Ultralytics' detection loss, taken apart by anchor. A test holds its sum to theirs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from ultralytics.cfg import get_cfg
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.tal import bbox2dist, make_anchors

from ad_yolo_ros.models.losses import NOBODY, Labels, Losses, silenced, with_background


def criterion_of(network: Any) -> Any:
    own, network.args = getattr(network, "args", None), get_cfg(overrides={"epochs": 1})
    criterion, network.args = network.init_criterion(), own
    return criterion


def yolo_loss(heads: Any, criterion: Any, labels: Sequence[Labels], size: Sequence[int], answering: str) -> Losses:
    """An end-to-end network has two heads. With the one that is `answering` named, the other is left out."""
    if answering or not hasattr(criterion, "one2one"):
        name = answering or "one2many"
        return _judged(heads.get(name, heads), getattr(criterion, name, criterion), labels, size)
    many, one = (_judged(heads[name], getattr(criterion, name), labels, size) for name in ("one2many", "one2one"))
    first, second = criterion.o2m * one.counts.sum().clamp(min=1) / many.counts.sum().clamp(min=1), criterion.o2o
    return replace(
        one,
        class_terms=torch.cat([first * many.class_terms, second * one.class_terms], dim=1),
        box_terms=torch.cat([first * many.box_terms, second * one.box_terms], dim=1),
        owners=torch.cat([many.owners, one.owners], dim=1),
        heads=[*many.heads, *one.heads],
    )


def _judged(head: dict[str, Any], criterion: Any, labels: Sequence[Labels], size: Sequence[int]) -> Losses:
    reaches, raw = head["boxes"].transpose(1, 2).contiguous(), head["scores"].transpose(1, 2).contiguous()
    logits = silenced(raw, labels)
    points, strides = make_anchors(head["feats"], criterion.stride, 0.5)
    cells, scores = criterion.bbox_decode(points, reaches), logits.sigmoid()
    truth = pad_sequence([each.boxes for each in labels], batch_first=True)
    classes = pad_sequence([each.classes for each in labels], batch_first=True)[..., None]
    boxes, real = cells.detach() * strides, (truth[..., 2:3] > truth[..., :1]).float()
    _, wanted, goals, assigned, owners = criterion.assigner(
        scores.detach(), boxes, points * strides, classes, truth, real
    )
    images, anchors = at = assigned.nonzero(as_tuple=True)
    wanted, gains = wanted[at] / strides[anchors], criterion.hyp
    overlap = bbox_iou(cells[at], wanted, xywh=False, CIoU=True)
    if criterion.use_dfl:
        sides = bbox2dist(points[anchors], wanted, criterion.reg_max - 1)
        edges = criterion.bbox_loss.dfl_loss(reaches[at].view(-1, criterion.reg_max), sides)
    else:
        errors = (reaches[at] - bbox2dist(points[anchors], wanted)).abs() * strides[anchors]
        edges = (errors / errors.new_tensor([size[1], size[0]] * 2)).mean(dim=1, keepdim=True)
    misfit = (gains.box * (1 - overlap) + gains.dfl * edges)[:, 0] * goals[at].sum(dim=1)
    return Losses(
        class_terms=gains.cls * functional.binary_cross_entropy_with_logits(logits, goals, reduction="none").sum(dim=2),
        box_terms=logits.new_zeros(logits.shape[:2]).index_put((images, anchors), misfit),
        owners=torch.where(assigned.bool(), owners.long(), NOBODY),
        counts=goals.sum(dim=(1, 2)),
        boxes=boxes,
        logits=with_background(logits),
        scores=scores,
        heads=[(raw, reaches)],
    )
