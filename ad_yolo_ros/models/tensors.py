"""Between BGR bytes and RGB tensors."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.models.device import best_device


def pixels_of(images: Sequence[Image]) -> Tensor:
    """Images × RGB × rows × columns, from 0 to 255."""
    return torch.from_numpy(np.stack(images)).to(best_device()).flip(3).permute(0, 3, 1, 2).float()


def as_tensor(pixels: Image, side: int) -> Tensor:
    """A square, from 0 to 1."""
    return torch.tensor(cv2.resize(pixels, (side, side)).transpose(2, 0, 1)[::-1] / 255).float().to(best_device())


def as_pixels(patch: Tensor) -> Image:
    layers = (patch.detach()[[2, 1, 0, 3][: len(patch)]] * 255).round().byte()
    return np.ascontiguousarray(layers.cpu().numpy().transpose(1, 2, 0))
