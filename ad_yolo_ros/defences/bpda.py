"""The input defences as an attacker sees them: the real filter's pixels, and a gradient that is of use.

Each also says how suspect every pixel looks to it, so that a patch can learn to pass unnoticed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ad_yolo_ros.defences import lgs
from ad_yolo_ros.defences.base import Filter
from ad_yolo_ros.defences.patchzero import GROW_PX, MEAN_GREY
from ad_yolo_ros.detect.image_input import LUMA
from ad_yolo_ros.models.tensors import as_pixels


def straight_through(defence: Filter, image: Tensor) -> tuple[Tensor, Tensor]:
    """BPDA (Athalye et al., 2018): forward the real filter, and backward its stand-in."""
    smooth, suspect = defence.stand_in(image)
    filtered = np.ascontiguousarray(defence.filter(as_pixels(image[0])).transpose(2, 0, 1)[::-1])
    return smooth + (torch.from_numpy(filtered).to(image.device) / 255 - smooth).detach(), suspect


def _grey(image: Tensor) -> Tensor:
    return (image * image.new_tensor(LUMA)[:, None, None]).sum(dim=1, keepdim=True)


def smoothing(image: Tensor) -> tuple[Tensor, Tensor]:
    """LGS has a true gradient, but for its choice of blocks."""
    grey = functional.pad(_grey(image), (1,) * 4, mode="reflect")
    across, down = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    sizes = (across.square() + down.square() + 1e-8).sqrt()
    sizes = sizes / sizes.max().detach()
    busy = torch.from_numpy(lgs.busy_blocks(sizes[0, 0].detach().cpu().numpy())).to(image.device)
    return image * (1 - (lgs.STRENGTH * sizes * busy).clamp(max=1)), sizes


def inpainting(image: Tensor) -> tuple[Tensor, Tensor]:
    """A window's entropy is low when its grey is nearly flat, or nearly all black and white. Colour is free."""
    grey = _grey(image)
    spread = functional.avg_pool2d(grey.square(), 9, 1, 4) - functional.avg_pool2d(grey, 9, 1, 4).square()
    between = functional.avg_pool2d(grey * (1 - grey), 9, 1, 4)
    return image, 4 * torch.minimum((spread.clamp(min=0) + 1e-6).sqrt(), between)


@dataclass(frozen=True)
class Zeroing:
    """PatchZero, with a sigmoid for the gradient of its mask. A marked pixel keeps a little of its own."""

    segmenter: Any

    def __call__(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.segmenter(image)
        grown = functional.max_pool2d(logits, 2 * GROW_PX + 1, 1, GROW_PX)
        mask = grown.sigmoid() + ((grown > 0).float() - grown.sigmoid()).detach()
        zeroed = image + mask * (MEAN_GREY / 255 - image) + 0.1 * mask.detach() * (image - image.detach())
        return zeroed, functional.softplus(logits + 1) / 4
