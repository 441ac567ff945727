"""Pascal VOC's XML, in `Annotations/` or beside the images. Difficult objects and DontCare regions are ignored.

M3FD is read here too: it has `Annotation/`, and its thermal images are in `Ir/`.
"""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.data.example import ANY_CLASS, Example, from_pixels
from ad_yolo_ros.data.images import files_under, image_files
from ad_yolo_ros.data.layouts import ALL, Layout, split_named_in
from ad_yolo_ros.data.tables import lines_of


class Labels(NamedTuple):
    objects: list[Detection]
    ignored: list[Detection]
    size: tuple[int, int] = (0, 0)


def find(data: Path) -> Layout | None:
    data = data / "M3FD_Detection" if (data / "M3FD_Detection").is_dir() else data
    if labels := _labels_under(data):
        splits = {name: partial(_examples, data, stems, labels) for name, stems in _listed(data, labels).items()}
        return Layout(_names([labels]), dict(splits))
    # Roboflow has a folder for each split.
    folders = [each for each in sorted(data.glob("*")) if each.name.lower() in ("train", "val", "valid", "test")]
    parts = {folder: labels for folder in folders if (labels := _labels_under(folder))}
    splits = {split_named_in(each.name): partial(_examples, each, list(found), found) for each, found in parts.items()}
    return Layout(_names(list(parts.values())), dict(splits)) if parts else None


def _labels_under(data: Path) -> dict[str, Labels]:
    for folder in (*data.glob("[Aa]nnotations"), *data.glob("[Aa]nnotation"), data):
        found = files_under(folder) if folder != data and folder.is_dir() else folder.glob("[!.]*")
        if files := sorted(file for file in found if file.suffix.lower() == ".xml"):
            return {_stem(file, folder): labels for file in files if (labels := labels_in(file)) is not None}
    return {}


def _stem(file: Path, folder: Path) -> str:
    return file.relative_to(folder).with_suffix("").as_posix()


def _names(parts: list[dict[str, Labels]]) -> list[str]:
    found = {each.label for part in parts for labels in part.values() for each in labels.objects + labels.ignored}
    return sorted(found - {ANY_CLASS})


def _listed(data: Path, labels: dict[str, Labels]) -> dict[str, list[str]]:
    files = {file.stem.lower(): file for file in data.glob("ImageSets/Main/*.txt")}
    lists = {
        split_named_in(name): files[name] for name in ("train", "validation", "valid", "val", "test") if name in files
    }
    if "trainval" in files and not lists.keys() & {"train", "val"}:
        lists["train"] = files["trainval"]
    stems = {
        name: [Path(line).stem if "/" in line and line not in labels else line for line in lines_of(file)]
        for name, file in lists.items()
    }
    return stems or {ALL: list(labels)}


def _examples(data: Path, stems: list[str], labels: dict[str, Labels]) -> list[Example]:
    folder = next(
        each for each in (data / "JPEGImages", data / "images", *data.glob("[Ii][Rr]"), data) if each.is_dir()
    )
    images = {_stem(image, folder): image for image in image_files(folder, recursive=folder != data)}
    for stem in stems:
        if stem not in images or stem not in labels:
            raise UserError(f"'{data}' has no {'XML file' if stem in images else 'image'} for '{stem}'")
    return [from_pixels(images[stem], *labels[stem]) for stem in stems]


def parsed(file: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(file).getroot()
    except ElementTree.ParseError as error:
        raise UserError(f"'{file}' is not XML: {one_line(error)}") from None


def labels_in(file: Path) -> Labels | None:
    """None for XML of another kind."""
    if (root := parsed(file)).tag != "annotation":
        return None
    objects: list[Detection] = []
    ignored: list[Detection] = []
    for thing in root.findall("object"):
        name = thing.findtext("name", "").strip()
        try:
            x1, y1, x2, y2 = _corners(thing)
        except ValueError:
            x1 = y1 = x2 = y2 = math.nan
        if not name or not math.isfinite(x1 + y1 + x2 + y2):
            raise UserError(f"'{file}' has an object without a name, or without the four numbers of a bndbox")
        name = ANY_CLASS if name.casefold() == "dontcare" else name
        counts = name and thing.findtext("difficult", "").strip().lower() not in ("1", "true")
        (objects if counts else ignored).append(Detection(Box(max(x1, 0), max(y1, 0), x2, y2), name))
    sides = (root.findtext(f"size/{side}", "").strip().partition(".")[0] for side in ("width", "height"))
    width, height = (int(side) if side.isdecimal() else 0 for side in sides)
    return Labels(objects, ignored, (width, height))


def _corners(thing: ElementTree.Element) -> tuple[float, float, float, float]:
    """VOC counts pixels from 1. KAIST gives a corner and a size."""
    if thing.find("bndbox/w") is not None:
        x, y, width, height = (float(thing.findtext(f"bndbox/{name}", "")) for name in "xywh")
        return x, y, x + width, y + height
    x1, y1, x2, y2 = (float(thing.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax"))
    return x1 - 1, y1 - 1, x2, y2
