"""Where torch computes."""

import torch


def best_device() -> torch.device:
    """This process's GPU, if there is one. An empty CUDA_VISIBLE_DEVICES hides them all."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
