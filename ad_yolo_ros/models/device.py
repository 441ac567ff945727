"""Where torch computes, and in what precision."""

from typing import TypeVar

import torch

M = TypeVar("M", bound=torch.nn.Module)


def best_device() -> torch.device:
    """This process's GPU, if there is one. An empty CUDA_VISIBLE_DEVICES hides them all."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def low_precision() -> torch.autocast:
    """bfloat16, on a GPU or a CPU that has it."""
    if torch.cuda.is_available():
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


def channels_last(module: M) -> M:
    """Its kernels. torch's own `to` would refuse a grid of five dimensions."""
    for parameter in (each for each in module.parameters() if each.ndim == 4):
        parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return module
