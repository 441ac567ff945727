"""Ultralytics' detection loss, taken apart by anchor. A test holds its sum to theirs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from ultralytics.cfg import get_cfg
from ultralytics.utils.metrics import bbox_iou
from ultralytics.utils.tal import bbox2dist, make_anchors

from ad_yolo_ros.learn.device import Quick
from ad_yolo_ros.learn.judgement import FAINT, NOBODY, Judgement, Labels


def criterion_of(network: Any) -> Any:
    own, network.args = network.args, get_cfg(overrides={"epochs": 1})
    criterion, network.args = network.init_criterion(), own
    return criterion


class YoloJudge(torch.nn.Module):
    def __init__(self, network: Any, quick: bool = False) -> None:
        super().__init__()
        self.network, self._criterion = Quick(network) if quick else network, criterion_of(network)

    def forward(self, images: Tensor, labels: Sequence[Labels]) -> Judgement:
        output = self.network(images.contiguous(memory_format=torch.channels_last))
        heads, criterion = output[1] if isinstance(output, tuple) else output, self._criterion
        if not hasattr(criterion, "one2one"):
            return _judged(heads.get("one2many", heads), criterion, labels, images.shape[2:])
        many, one = (
            _judged(heads[name], getattr(criterion, name), labels, images.shape[2:]) for name in ("one2many", "one2one")
        )
        # The head that gives the boxes is the one to beat, so only training leans on the other.
        first, second = (criterion.o2m, criterion.o2o) if self.training else (0.0, 1.0)
        first *= one.counts.sum().clamp(min=1) / many.counts.sum().clamp(min=1)
        return Judgement(
            torch.cat([first * many.class_terms, second * one.class_terms], dim=1),
            torch.cat([first * many.box_terms, second * one.box_terms], dim=1),
            torch.cat([many.owners if self.training else torch.full_like(many.owners, NOBODY), one.owners], dim=1),
            one.counts, one.boxes, one.logits, one.scores,
        )  # fmt: skip


def _judged(head: dict[str, Any], criterion: Any, labels: Sequence[Labels], size: Sequence[int]) -> Judgement:
    reaches, logits = head["boxes"].transpose(1, 2).contiguous(), head["scores"].transpose(1, 2).contiguous()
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
    return Judgement(
        class_terms=gains.cls * functional.binary_cross_entropy_with_logits(logits, goals, reduction="none").sum(dim=2),
        box_terms=logits.new_zeros(logits.shape[:2]).index_put((images, anchors), misfit),
        owners=torch.where(assigned.bool(), owners.long(), NOBODY),
        counts=goals.sum(dim=(1, 2)),
        boxes=boxes,
        logits=functional.pad(logits, (0, 1), value=math.log(FAINT / (1 - FAINT))),
        scores=scores,
    )
