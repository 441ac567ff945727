"""Teledyne FLIR ADAS, versions 1.3 and 2: COCO's JSON beside the 8-bit thermal frames of each split."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from ad_yolo_ros.data.layouts import Layout, coco

VERSIONS = (
    ("coco.json", {"train": "images_thermal_train", "val": "images_thermal_val", "test": "video_thermal_test"}),
    ("thermal_annotations.json", {"train": "train", "val": "val", "test": "video"}),
)


def find(data: Path) -> Layout | None:
    """Its files list COCO's classes too, so the names are those that it uses."""
    for root in (data, *sorted(data.glob("FLIR_ADAS*"))):
        for name, folders in VERSIONS:
            if files := {split: file for split, folder in folders.items() if (file := root / folder / name).is_file()}:
                names = dict.fromkeys(label for file in files.values() for label in coco.names_in_use(file))
                return Layout(list(names), {split: partial(coco.examples, file) for split, file in files.items()})
    return None
