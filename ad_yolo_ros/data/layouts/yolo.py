"""YOLO labels: under an Ultralytics data file, whose `download` key is never run, or with a file of names."""

from __future__ import annotations

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.limits import read_yaml
from ad_yolo_ros.data.example import Example, box_around
from ad_yolo_ros.data.images import image_files
from ad_yolo_ros.data.layouts import ALL, Layout, split_named_in
from ad_yolo_ros.data.tables import lines_of, number_table

SPLITS = {"train": "train", "validation": "val", "valid": "val", "val": "val", "test": "test"}


def find(data: Path) -> Layout | None:
    if data.suffix.lower() in (".yaml", ".yml"):
        return _described(data)
    for name in ("data.yaml", "data.yml", "dataset.yaml"):
        if (data / name).is_file():
            return _described(data / name)
    for file in (*sorted(data.glob("*.names")), *data.glob("classes.txt"), *data.glob("labels/classes.txt")):
        # CVAT has a folder for each subset.
        return _in_folders(data, sorted(data.glob("obj_*_data")), lines_of(file))
    if files := sorted(data.glob("*/_darknet.labels")):
        return _in_folders(data, [file.parent for file in files], lines_of(files[0]))
    return None


def _in_folders(data: Path, folders: list[Path], names: list[str]) -> Layout:
    parts: dict[str, list[Path]] = {}
    for folder in folders:
        parts.setdefault(split_named_in(folder.name), []).append(folder)
    parts = parts if len(parts) > 1 else {ALL: [data]}
    return Layout(names, {split: partial(_examples, entries, names, data) for split, entries in parts.items()})


def _described(file: Path) -> Layout:
    document = read_yaml(file)
    keys: dict[str, Any] = {str(k).lower(): v for k, v in document.items()} if isinstance(document, dict) else {}
    given = keys.get("names")
    if not given or not isinstance(given, dict | list):
        raise UserError(f"'{file}' has no list of class names")
    numbered = {str(k): v for k, v in (given.items() if isinstance(given, dict) else enumerate(given))}
    for index in (index for index in range(len(numbered)) if numbered.get(str(index)) in (None, "")):
        raise UserError(f"'{file}' has no name for class {index}")
    names = [str(numbered[str(index)]) for index in range(len(numbered))]
    entries = {
        split: [str(each).replace("\\", "/") for each in (keys[key] if isinstance(keys[key], list) else [keys[key]])]
        for key, split in SPLITS.items()
        if keys.get(key)
    }
    root, dropped = _root(file, str(keys.get("path") or ""), [each for listed in entries.values() for each in listed])
    splits = {
        split: partial(
            _examples,
            [root / os.path.expanduser(each.removeprefix(dropped)) for each in listed],
            names,
            root,
            "kpt_shape" in keys,
        )
        for split, listed in entries.items()
    }
    return Layout(names, dict(splits), str(keys.get("simulator", "")))


def _root(file: Path, path: str, entries: list[str]) -> tuple[Path, str]:
    """What the entries are relative to, and what to drop from their start: one reading for all of them.

    Roboflow writes `../test/images` for a folder beside the file, so that is tried before the parent's.
    """
    given = Path(os.path.expanduser(path.replace("\\", "/")))
    roots = (file.parent / given, given, file.parent) if path else (file.parent,)
    readings = [(root, dropped) for root in roots for dropped in (("", "../") if path else ("../", ""))]
    for root, dropped in readings:
        relative = [each for each in entries if each.startswith(dropped) and not os.path.isabs(each)]
        if any((root / each.removeprefix(dropped)).exists() for each in relative):
            return root, dropped
    return next(root for root in roots if root.is_dir()), ""


def _examples(entries: list[Path], names: list[str], root: Path, has_keypoints: bool = False) -> list[Example]:
    return [_example(image, names, has_keypoints) for entry in entries for image in _listed(entry, root)]


def _example(image: Path, names: list[str], has_keypoints: bool) -> Example:
    """After its class, a row has a box, perhaps with a score or keypoints, or else a polygon."""
    if (labels := _label_file(image)) is None:
        return Example(image, (), has_label_file=False)
    objects = []
    for line, (index, *values) in number_table(labels, "class,x,y,w,h"):
        values = values[:4] if has_keypoints or len(values) == 5 else values
        is_shape = len(values) % 2 == 0 and all(map(math.isfinite, values)) and max(values) <= 1.01
        if index not in range(len(names)) or not is_shape:
            raise UserError(
                f"'{labels}' line {line}: expected a class below {len(names)}, then a box or polygon from 0 to 1"
            )
        objects.append(Detection(Box.around(*values) if len(values) == 4 else box_around(values), names[int(index)]))
    return Example(image, tuple(dict.fromkeys(objects)))


def _label_file(image: Path) -> Path | None:
    """In `labels/` for `images/`, or beside the image; first as the path is written, then where its links lead."""
    for located in (lambda: image, lambda: image.parent.resolve() / image.name, image.resolve):
        beside = located().with_suffix(".txt")
        before, found, after = f"/{beside.parent}/".rpartition("/images/")
        for file in [Path(f"{before}/labels/{after}"[1:], beside.name), beside] if found else [beside]:
            if os.path.lexists(file):  # a broken link is an error, and not a picture of nothing
                return file
    return None


def _listed(entry: Path, root: Path) -> list[Path]:
    """A split is a folder of images, or a text file with one image's path on each line."""
    if not entry.exists():
        raise UserError(f"the set lists '{entry}', which does not exist; mend its data file, or choose another split")
    if entry.is_dir():
        return image_files(entry, recursive=True)
    images = []
    for line in (line.replace("\\", "/") for line in lines_of(entry)):
        # CVAT puts data/ before each path.
        places = (entry.parent / line, root / line, entry.parent / line.removeprefix("data/"), Path(line))
        if (image := next(filter(os.path.isfile, places), None)) is None:
            raise UserError(f"'{entry}' lists the image '{line[:200]}', which does not exist")
        images.append(image)
    return images
