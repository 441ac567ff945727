"""Pascal VOC's XML, in `Annotations/` or beside the images. Difficult objects and DontCare regions are ignored.

M3FD is read here too: it has `Annotation/`, and its thermal images are in `Ir/`.
"""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.data.example import ANY_CLASS, Example, from_pixels
from ad_yolo_ros.data.images import image_files
from ad_yolo_ros.data.layouts import ALL, Layout
from ad_yolo_ros.data.tables import lines_of

Labels = tuple[list[Detection], list[Detection]]


def find(data: Path) -> Layout | None:
    data = data / "M3FD_Detection" if (data / "M3FD_Detection").is_dir() else data
    patterns = ("[Aa]nnotations/*.[Xx][Mm][Ll]", "[Aa]nnotation/*.[Xx][Mm][Ll]", "*.[Xx][Mm][Ll]")
    files = next((files for pattern in patterns if (files := sorted(data.glob(pattern)))), [])
    labels = {file.stem: found for file in files if (found := labels_in(file)) is not None}
    if not labels:
        return None
    names = sorted({each.label for pair in labels.values() for part in pair for each in part} - {ANY_CLASS})
    lists = {name: data / f"ImageSets/Main/{name}.txt" for name in ("train", "val", "test")}
    if not lists["train"].is_file() and not lists["val"].is_file():
        lists["train"] = data / "ImageSets/Main/trainval.txt"
    stems = {name: [Path(line).stem if "/" in line else line for line in lines_of(file)]
             for name, file in lists.items() if file.is_file()}  # fmt: skip
    splits = stems or {ALL: list(labels)}
    return Layout(names, {name: partial(_examples, data, listed, labels) for name, listed in splits.items()})


def _examples(data: Path, stems: list[str], labels: dict[str, Labels]) -> list[Example]:
    folder = next(
        each for each in (data / "JPEGImages", data / "images", *data.glob("[Ii][Rr]"), data) if each.is_dir()
    )
    images = {image.stem: image for image in image_files(folder)}
    for stem in stems:
        if stem not in images or stem not in labels:
            raise UserError(f"'{data}' has no {'XML file' if stem in images else 'image'} for '{stem}'")
    return [from_pixels(images[stem], *labels[stem]) for stem in stems]


def labels_in(file: Path) -> Labels | None:
    """None for XML of another kind."""
    try:
        root = ElementTree.parse(file).getroot()
    except ElementTree.ParseError as error:
        raise UserError(f"'{file}' is not XML: {one_line(error)}") from None
    if root.tag != "annotation":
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
    return objects, ignored


def _corners(thing: ElementTree.Element) -> tuple[float, float, float, float]:
    """VOC counts pixels from 1. KAIST gives a corner and a size."""
    if thing.find("bndbox/w") is not None:
        x, y, width, height = (float(thing.findtext(f"bndbox/{name}", "")) for name in "xywh")
        return x, y, x + width, y + height
    x1, y1, x2, y2 = (float(thing.findtext(f"bndbox/{edge}", "")) for edge in ("xmin", "ymin", "xmax", "ymax"))
    return x1 - 1, y1 - 1, x2, y2
