"""Adversarial infrared patches (Wei et al., 2023): one grey value, in a shape that is optimised and in one piece."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.attacks.patch.files import BLOCKS
from ad_yolo_ros.attacks.pixel.white_box import Scene, WhiteBox, gradient
from ad_yolo_ros.core.boxes import Box, Detection

CELLS = 10
"""Along each side of the area in which a block may lie."""
CELL_PX, RATE = 6, 0.3


def one_piece(merits: Tensor, share: float) -> Tensor:
    """A mask of this share of the cells, grown from the best spot into its best neighbour, cell by cell.

    Gradients pass straight through to the merits.
    """
    smooth = functional.avg_pool2d(merits[None], 3, 1, 1, count_include_pad=False)[0]
    values, mask = (smooth + 0.3 * merits).detach().cpu().numpy(), np.zeros(merits.shape, np.float32)
    row, column = divmod(int(values.argmax()), int(values.shape[1]))
    edge = [(0.0, row, column)]
    for _ in range(max(1, int(share * mask.size + 1e-9))):
        while mask[edge[0][1:]]:
            heapq.heappop(edge)
        _, row, column = heapq.heappop(edge)
        mask[row, column] = 1
        for near in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if 0 <= near[0] < mask.shape[0] and 0 <= near[1] < mask.shape[1]:
                heapq.heappush(edge, (-float(values[near]), *near))
    return merits.new_tensor(mask) + (smooth - smooth.detach())


def block_patch(merits: Tensor, grey: int) -> Tensor:
    """Red, green, blue and opacity. The block fills half of its square."""
    opacity = one_piece(merits[0], 0.5).repeat_interleave(CELL_PX, 0).repeat_interleave(CELL_PX, 1)[None]
    return torch.cat([merits.new_full((3, *opacity.shape[1:]), grey / 255), opacity])


def aip(scene: Scene, boxes: Sequence[Box], share: float, steps: int, rng: Generator) -> Tensor:
    """For a scene of one image: a block inside each box, all cold or all hot, whichever raises the loss more."""
    best, highest = scene.clean, -torch.inf
    for grey in (BLOCKS["cold"], BLOCKS["hot"]) if boxes else ():
        merits = scene.clean.new_tensor(rng.normal(0, 0.1, (len(boxes), CELLS, CELLS)))
        for _ in range(steps + 1):
            merits.requires_grad_(True)
            pixels = scene.clean + (grey - scene.clean) * _cover(merits, boxes, share, scene.clean.shape[2:])
            loss = scene.judge(pixels).loss
            if loss.item() > highest:
                best, highest = pixels.detach().round(), loss.item()
            push = gradient(loss, merits)
            merits = 0.8 * merits.detach() + RATE * push / push.abs().amax((1, 2), True).clamp(min=1e-30)
    return best


def _cover(merits: Tensor, boxes: Sequence[Box], share: float, size: Sequence[int]) -> Tensor:
    cover = merits.new_zeros(tuple(size))
    for own, box in zip(merits, boxes, strict=True):
        x1, y1, x2, y2 = (round(edge) for edge in box.intersection(Box(0, 0, size[1], size[0])))
        if x2 > x1 and y2 > y1:
            # Each cell is a whole number of pixels, so that the block has at most its share, and no gaps.
            rows, columns = min(CELLS, y2 - y1), min(CELLS, x2 - x1)
            mask = one_piece(own[:rows, :columns], share)
            mask = mask.repeat_interleave((y2 - y1) // rows, 0).repeat_interleave((x2 - x1) // columns, 1)
            top, left = (y1 + y2 - mask.shape[0]) // 2, (x1 + x2 - mask.shape[1]) // 2
            layer = np.s_[top : top + mask.shape[0], left : left + mask.shape[1]]
            cover[layer] = cover[layer] + mask * (1 - cover[layer].detach())
    return cover


class Aip(WhiteBox):
    bound = "none"

    def change(self, scene: Scene, objects: Sequence[Detection], rng: Generator) -> Tensor:
        return aip(scene, [each.box for each in objects], self.settings.block_ratio, self.settings.attack_steps, rng)
