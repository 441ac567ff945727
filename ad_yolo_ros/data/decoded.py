"""Decoded pictures, kept so that training does not spend its time on decoding them again."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.data.example import Example

MEMORY_SHARE, MOST_BYTES = 0.15, 8 << 30
_kept: dict[Path, Image] = {}


def picture_of(example: Example) -> Image:
    """Not to be drawn on."""
    return _kept[example.path] if example.path in _kept else _recent(example)


@functools.lru_cache(maxsize=64)
def _recent(example: Example) -> Image:
    return example.image()


def keep_decoded(examples: Iterable[Example]) -> None:
    """As many as fit in a share of the free memory. Processes that are forked afterwards share them."""
    _kept.clear()
    room, chosen = min(MOST_BYTES, MEMORY_SHARE * psutil.virtual_memory().available), []
    for example in {each.path: each for each in examples if not each.encoded}.values():
        width, height = example.size()
        if (room := room - 3 * width * height) < 0:
            break
        chosen.append(example)
    with ThreadPoolExecutor(cores()) as pool:
        _kept.update(zip((each.path for each in chosen), pool.map(Example.image, chosen), strict=True))
