"""COCO's JSON: one file, or a folder with one for each split. Crowds are ignored."""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, FiniteFloat, ValidationError, model_validator

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import Example, box_around, from_pixels
from ad_yolo_ros.data.layouts import ALL, Layout, split_named_in

PATTERNS = ("annotations/instances*.json", "instances*.json", "*coco.json", "*/*coco.json", "annotations.json")
LABEL_STUDIO = "result.json"


class _Category(BaseModel):
    id: int
    name: str


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False

    @model_validator(mode="before")
    @classmethod
    def _box_of_polygons(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get("bbox") and isinstance(given.get("segmentation"), list):
            points = [value for part in given["segmentation"] if isinstance(part, list) for value in part]
            if len(points) > 1 and all(isinstance(value, int | float) for value in points):
                box = box_around(points)
                return given | {"bbox": (box.x1, box.y1, box.width, box.height)}
        return given


class _Document(BaseModel):
    categories: list[_Category]
    images: list[_Image]
    annotations: list[_Annotation]


def find(data: Path) -> Layout | None:
    if data.suffix.lower() == ".json":
        files = {ALL: data}
    else:
        found = next((hits for pattern in PATTERNS if (hits := sorted(data.glob(pattern)))), [])
        if not found and (data / LABEL_STUDIO).is_file() and (data / "images").is_dir():
            found = [data / LABEL_STUDIO]
        files = {split_named_in(str(file.relative_to(data))): file for file in found}
        if len(files) < len(found):
            raise UserError(f"'{data}' has several COCO files for one split; name the .json file itself")
    if not files:
        return None
    smallest = _read(min(files.values(), key=lambda file: file.stat().st_size))
    names = list(dict.fromkeys(each.name for each in smallest.categories))
    return Layout(names, {split: partial(examples, file) for split, file in files.items()})


def _read(file: Path) -> _Document:
    try:
        return _Document.model_validate_json(file.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"'{file}' is not COCO's JSON: {fault['msg']} at /{'/'.join(map(str, fault['loc']))}") from None


def names_in_use(file: Path) -> list[str]:
    document = _read(file)
    used = {each.category_id for each in document.annotations}
    return [each.name for each in document.categories if each.id in used]


def examples(file: Path) -> list[Example]:
    document = _read(file)
    names = {each.id: each.name for each in document.categories}
    boxes: dict[tuple[str, bool], list[Detection]] = defaultdict(list)
    for each in document.annotations:
        if each.category_id not in names:
            raise UserError(f"'{file}' uses category {each.category_id}, and does not name it")
        x, y, width, height = each.bbox
        found = Detection(Box(x, y, x + width, y + height), names[each.category_id])
        boxes[str(each.image_id), each.iscrowd].append(found)
    listed, taken = [], dict[Path, str]()
    for image in document.images:
        path = _image_path(file, image.file_name)
        if taken.setdefault(path, image.file_name) != image.file_name:
            raise UserError(f"'{file}' lists '{taken[path]}' and '{image.file_name}', and only '{path}' is there")
        size = round(image.width or 0), round(image.height or 0)
        listed.append(from_pixels(path, boxes[str(image.id), False], boxes[str(image.id), True], size))
    return listed


def _image_path(file: Path, given: str) -> Path:
    """Label Studio gives the path or URL that the image had on its server, so leading folders may be dropped."""
    name, split = given.replace("\\", "/"), file.stem.removeprefix("instances_")
    parts = re.split("[/=]", unquote(name))
    endings = [name, *("/".join(parts[start:]) for start in range(len(parts)) if parts[start] not in ("", ".."))]
    above = endings if file.absolute().parent.name.lower() == "annotations" else [name]
    for root, names in ((file.parent, endings), (file.absolute().parent.parent, above)):
        for ending, inner in itertools.product(names, (split, f"images/{split}", ".", "images", "data")):
            if os.path.isfile(root / inner / ending):
                return root / inner / ending
    raise UserError(f"'{file}' lists the image '{name}', which is not beside it, nor in images/ or {split}/")
