"""The verifier as an attacker sees it: every pair's answer, with gradients, and a loss that moves them all."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou

from ad_yolo_ros.core.boxes import MATCH_IOU, Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.double_mask.masks import SIDE_PX, Spans, cut_out, guarded_spans, pairs_of, window_of
from ad_yolo_ros.detect.preprocess import Letterbox
from ad_yolo_ros.models.onnx_graph import frozen_graph

REACH = 0.1
"""In shares of the crop. A pair's edge that has moved this far is beyond the honest ones, and need go no further."""


class Adversary:
    """The defence answers within the range of the pairs that hide the patch. The others choose where in that range."""

    def __init__(self, path: Path, ratio: float) -> None:
        self._network, self._ratio = frozen_graph(path), ratio

    def view(self, image: Image, prior: Box) -> tuple[Image, Box, Letterbox]:
        """The crop's pixels, its place in the frame, and its scaling."""
        window = window_of(prior)
        part = cut_out(image, window)
        return part, window, Letterbox((part.shape[0], part.shape[1]), (SIDE_PX,) * 2, (SIDE_PX,) * 2, smooth=True)

    def spans(self, prior: Box) -> Spans:
        return guarded_spans(prior, self._ratio)

    def loss(self, crop: Tensor, spans: Spans, target: Tensor, objective: str) -> tuple[Tensor, Tensor]:
        """For one crop, and the target's corners in its pixels: what to descend, and whether the defence misses."""
        pairs = pairs_of(spans)
        answers = self._network(crop[None].contiguous(), crop.new_tensor(pairs.visible)[None])[0]
        errors, logits = answers[:, :4] - target / SIDE_PX, answers[:, 4]
        outward = crop.new_tensor([-1, -1, 1, 1])
        way = {"grow": outward, "shrink": -outward}.get(objective)
        if way is None:  # on from wherever each edge already is, and with no lead, inwards
            way = (errors.detach()[pairs.numbers.diagonal().copy()].median(dim=0).values - 0.01 * outward).sign()
        dragging, hiding = 1 - torch.tanh(errors * way / REACH).mean(), functional.softplus(logits / 3).mean() / 3
        table = answers.detach()[pairs.numbers]
        low, high = table.amin(dim=1).amax(dim=0), table.amax(dim=1).amin(dim=0)
        box = torch.minimum(torch.maximum(table.flatten(0, 1).median(dim=0).values, low), high)[:4] * SIDE_PX
        missed = (low[4] <= 0) | (box_iou(box[None], target[None])[0, 0] < MATCH_IOU)
        return 3 * (hiding + 0.1 * dragging if objective in ("hide", "evade") else dragging), missed
