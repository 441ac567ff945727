"""Makes each step's input ahead of time in other processes, so that a GPU does not wait for it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.training.augment import Crop

T = TypeVar("T")
MAX_WORKERS = 16


def workers() -> int:
    """None on a CPU, where the network needs every core. Processes that `torchrun` starts share them out."""
    own = cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(0, min(MAX_WORKERS, own - 1)) if torch.cuda.is_available() else 0


class _Steps(Dataset[Any]):
    def __init__(self, make: Callable[[int], Any]) -> None:
        self._make = make

    def __getitem__(self, step: int) -> Any:
        return self._make(step)


def ahead(make: Callable[[int], T], steps: Sequence[int]) -> Iterator[T]:
    """`make` sees all else as it was at the first step. Tensors in its result come back through shared memory."""
    if not (count := min(workers(), len(steps) // 4)):
        yield from map(make, steps)
        return
    cv2.setNumThreads(1)  # its threads do not survive a fork
    yield from DataLoader(
        _Steps(make), batch_size=None, sampler=steps, num_workers=count, collate_fn=lambda made: made,
        pin_memory=torch.cuda.is_available(), multiprocessing_context="fork",
    )  # fmt: skip


def crops_ahead(make: Callable[[int], list[Crop]], steps: Sequence[int]) -> Iterator[list[Crop]]:
    def packed(step: int) -> tuple[torch.Tensor, list[Crop]]:
        crops = make(step)
        images = torch.from_numpy(np.stack([crop.image for crop in crops]))
        return images, [replace(crop, image=crop.image[:0]) for crop in crops]

    for images, crops in ahead(packed, steps):
        yield [replace(crop, image=image) for crop, image in zip(crops, images.numpy(), strict=True)]
