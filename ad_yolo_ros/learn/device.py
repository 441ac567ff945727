"""Where torch computes, and in what precision."""

from typing import Any

import torch
from torch.utils._pytree import tree_map


def best_device() -> torch.device:
    """This process's GPU, if there is one. An empty CUDA_VISIBLE_DEVICES hides them all."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def low_precision() -> torch.autocast:
    """bfloat16, on a GPU or a CPU that has it."""
    if torch.cuda.is_available():
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


class Quick(torch.nn.Module):
    """A network that computes in `low_precision`, and answers in FP32.

    For training alone. An attack that gives a figure works in FP32, so that rounding cannot blunt it.
    """

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> Any:
        with low_precision():
            return tree_map(torch.Tensor.float, self.network(images))
