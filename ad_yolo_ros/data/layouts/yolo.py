"""YOLO labels: under an Ultralytics data file, whose `download` key is never run, or with a file of names."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.limits import read_yaml
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.images import image_files
from ad_yolo_ros.data.layouts import ALL, Layout
from ad_yolo_ros.data.tables import lines_of, number_table


def find(data: Path) -> Layout | None:
    if data.suffix.lower() in (".yaml", ".yml"):
        return _described(data)
    for name in ("data.yaml", "data.yml", "dataset.yaml"):
        if (data / name).is_file():
            return _described(data / name)
    for file in (*sorted(data.glob("*.names")), *data.glob("classes.txt")):
        names = lines_of(file)
        return Layout(names, {ALL: partial(_examples, [data], names)})
    return None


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
    root = file.parent / str(keys.get("path") or ".")
    root = root if root.is_dir() else file.parent
    entries = {name: keys[name] for name in ("train", "val", "test") if keys.get(name)}
    splits = {
        name: partial(_examples, [root / str(each) for each in (entry if isinstance(entry, list) else [entry])], names)
        for name, entry in entries.items()
    }
    return Layout(names, dict(splits), str(keys.get("simulator", "")))


def _examples(entries: list[Path], names: list[str]) -> list[Example]:
    return [_example(image, names) for entry in entries for image in _listed(entry)]


def _example(image: Path, names: list[str]) -> Example:
    before, found, after = f"/{image.parent}/".rpartition("/images/")
    beside = image.with_suffix(".txt")
    apart = Path(f"{before}/labels/{after}"[1:], beside.name)
    labels = apart if found and apart.exists() else beside
    objects = []
    for line, (index, x, y, width, height, *rest) in number_table(labels, "class,x,y,w,h") if labels.exists() else ():
        if index not in range(len(names)) or max(x, y, width, height) > 1.01 or len(rest) > 1:
            raise UserError(f"'{labels}' line {line}: expected a class below {len(names)} and four numbers from 0 to 1")
        objects.append(Detection(Box.around(x, y, width, height), names[int(index)]))
    return Example(image, tuple(objects))


def _listed(entry: Path) -> list[Path]:
    """A split is a folder of images, or a text file with one image's path on each line."""
    if entry.suffix.lower() != ".txt":
        return image_files(entry, recursive=True)
    return [entry.parent / line for line in lines_of(entry)]
