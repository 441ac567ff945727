"""Where torch computes, and in what precision."""

from typing import Any

import torch
from torch.utils._pytree import tree_map


def best_device() -> torch.device:
    """This process's GPU, if there is one. An empty CUDA_VISIBLE_DEVICES hides them all."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Quick(torch.nn.Module):
    """A YOLO that computes in bfloat16 on a CPU that has it, and answers in FP32.

    For training alone. An attack that gives a figure works in FP32, so that rounding cannot blunt it.
    """

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> Any:
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            return tree_map(torch.Tensor.float, self.network(images))
