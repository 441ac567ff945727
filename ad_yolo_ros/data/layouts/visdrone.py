"""VisDrone-DET: a folder with `images/` and `annotations/`, or a folder of those, one for each split."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import ANY_CLASS, Example, from_pixels
from ad_yolo_ros.data.images import image_files
from ad_yolo_ros.data.layouts import ALL, Layout, split_named_in
from ad_yolo_ros.data.tables import number_table

NAMES = ["pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor"]
BY_CATEGORY = [ANY_CLASS, *NAMES, ANY_CLASS]
"""0 is an ignored region, and 11 is `others`."""


def find(data: Path) -> Layout | None:
    def fits(folder: Path) -> bool:
        return (folder / "images").is_dir() and any(folder.glob("annotations/*.txt"))

    parts = {ALL: data} if fits(data) else {split_named_in(each.name): each for each in data.glob("*") if fits(each)}
    return Layout(NAMES, {split: partial(_examples, folder) for split, folder in parts.items()}) if parts else None


def _examples(folder: Path) -> list[Example]:
    examples = []
    for image in image_files(folder / "images"):
        file = folder / "annotations" / f"{image.stem}.txt"
        objects: list[Detection] = []
        ignored: list[Detection] = []
        for line, (x, y, width, height, counts, category, *_) in number_table(file, "x,y,w,h,score,category"):
            if category not in range(len(BY_CATEGORY)):
                raise UserError(f"'{file}' line {line}: VisDrone's categories run from 0 to 11")
            found = Detection(Box(x, y, x + width, y + height), BY_CATEGORY[int(category)])
            (objects if counts and found.label else ignored).append(found)
        examples.append(from_pixels(image, objects, ignored))
    return examples
