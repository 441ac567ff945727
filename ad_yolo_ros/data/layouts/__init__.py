"""A reader for each way in which labelled sets are published. Its `find(path)` gives a `Layout`, or None."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from ad_yolo_ros.data.example import Example

ALL = "all"
"""The one split of a set that has none."""


@dataclass(frozen=True)
class Layout:
    names: list[str]
    splits: dict[str, Callable[[], list[Example]]]
    simulator: str = ""


def split_named_in(name: str) -> str:
    """From a file or folder name such as `instances_val2017` or `VisDrone2019-DET-test-dev`."""
    words = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
    return next((words[word] for word in re.findall("[a-z]+", name.lower()) if word in words), ALL)
