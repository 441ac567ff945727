"""Which cells of the network's grids learn an object."""

from __future__ import annotations

import types
from typing import Any

import torch
from torch import Tensor

MAX_SIDE_IN_CELLS = 20
"""A cell can draw a box of 30 around itself, and a smaller one from off centre."""


def keep_large_objects_from_fine_grids(criterion: Any) -> None:
    """Ultralytics gives an object to the cells that draw it best so far.

    From scratch, the finest grid wins the small objects first and then all others, and the coarser ones never
    learn. It cannot span a car at close range, so the box comes out too small and the follower too near.
    """
    for loss in (criterion.one2many, criterion.one2one) if hasattr(criterion, "one2one") else (criterion,):
        loss.assigner.select_candidates_in_gts = types.MethodType(_cells_that_can_span, loss.assigner)


def _cells_that_can_span(assigner: Any, centres: Tensor, boxes: Tensor, *more: Any) -> Tensor:
    inside: Tensor = type(assigner).select_candidates_in_gts(assigner, centres, boxes, *more)
    columns = centres[:, 0].round().int()
    strides = 2 * (columns & -columns)  # a centre is an odd number of half strides
    sides = (boxes[..., 2:] - boxes[..., :2]).amax(-1, keepdim=True)
    able = inside & ((sides <= MAX_SIDE_IN_CELLS * strides) | (strides == strides.max()))
    return torch.where(able.any(-1, keepdim=True), able, inside)  # a thin object may lie between coarse cells
