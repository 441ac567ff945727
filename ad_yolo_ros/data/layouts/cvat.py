"""CVAT's own XML for images: `annotations.xml`, beside `images/`. A polygon or a turned box counts as its box."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import Example, box_around, from_pixels
from ad_yolo_ros.data.layouts import ALL, Layout, split_named_in, voc


def find(data: Path) -> Layout | None:
    file = data if data.suffix.lower() == ".xml" else data / "annotations.xml"
    if not file.is_file() or (root := voc.parsed(file)).tag != "annotations":
        return None
    if root.find("track") is not None:
        raise UserError(f"'{file}' holds a video's tracks; export it as CVAT for images, or as MOT for --truth")
    splits = defaultdict(list)
    for image in root.findall("image"):
        splits[split_named_in(image.get("subset", ""))].append(image)
    names = sorted({shape.get("label", "") for shape in root.findall("image/*")} - {""})
    parts = splits if len(splits) > 1 else {ALL: root.findall("image")}
    return Layout(names, {split: partial(_examples, file, images) for split, images in parts.items()})


def _examples(file: Path, images: list[Element]) -> list[Example]:
    examples = []
    for image in images:
        name = image.get("name", "")
        folders = (f"images/{image.get('subset', '')}", "images", ".")
        path = next((each for folder in folders if (each := file.parent / folder / name).is_file()), None)
        if path is None:
            raise UserError(f"'{file}' lists the image '{name}', which is not in images/; export it with its images")
        try:
            objects = [Detection(_box(shape), shape.attrib["label"]) for shape in image if shape.tag != "tag"]
            size = int(image.get("width", 0)), int(image.get("height", 0))
        except (KeyError, ValueError):
            raise UserError(f"'{file}' has a shape on '{name}' that is no box, polygon or mask") from None
        examples.append(from_pixels(path, objects, (), size))
    return examples


def _box(shape: Element) -> Box:
    if shape.tag == "polygon":
        box = box_around([float(value) for value in shape.attrib["points"].replace(";", ",").split(",")])
    elif shape.tag == "mask":
        x, y, width, height = (float(shape.attrib[name]) for name in ("left", "top", "width", "height"))
        box = Box(x, y, x + width, y + height)
    else:
        box = Box(*(float(shape.attrib[edge]) for edge in ("xtl", "ytl", "xbr", "ybr")))
        if degrees := float(shape.get("rotation", 0)):
            box = box_around(np.ravel(cv2.boxPoints((box.centre, (box.width, box.height), degrees))).tolist())
    if not math.isfinite(sum(box)):
        raise ValueError
    return box
