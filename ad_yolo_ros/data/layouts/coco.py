"""COCO's JSON: one file, or a folder with one for each split. Crowds are ignored."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from pathlib import Path

from pydantic import BaseModel, FiniteFloat, ValidationError

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import Example, from_pixels
from ad_yolo_ros.data.layouts import ALL, Layout, split_named_in

PATTERNS = ("annotations/instances*.json", "instances*.json", "*coco.json", "*/*coco.json", "annotations.json")


class _Category(BaseModel):
    id: int
    name: str


class _Image(BaseModel):
    id: int | str
    file_name: str


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    iscrowd: bool = False


class _Document(BaseModel):
    categories: list[_Category]
    images: list[_Image]
    annotations: list[_Annotation]


def find(data: Path) -> Layout | None:
    if data.suffix.lower() == ".json":
        files = {ALL: data}
    else:
        found = next((hits for pattern in PATTERNS if (hits := sorted(data.glob(pattern)))), [])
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
    split = file.stem.removeprefix("instances_")
    roots = file.parent, file.absolute().parent.parent
    folders = [root / inner for root in roots for inner in (split, f"images/{split}", ".", "images", "data")]
    listed = []
    for image in document.images:
        name = image.file_name.replace("\\", "/")
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path is None:
            raise UserError(f"'{file}' lists the image '{name}', which is not beside it, nor in images/ or {split}/")
        listed.append(from_pixels(path, boxes[str(image.id), False], boxes[str(image.id), True]))
    return listed
