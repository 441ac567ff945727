"""Labelled sets in YOLO layout."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.images import image_files, read_image
from ad_yolo_ros.data.tables import number_table


@dataclass(frozen=True)
class Example:
    """An image file and its objects, whose boxes are in shares of its width and height."""

    path: Path
    objects: tuple[Detection, ...]

    def load(self) -> tuple[Image, list[Detection]]:
        image = read_image(self.path)
        return image, self.in_pixels(image.shape[1], image.shape[0])

    def in_pixels(self, width: int, height: int) -> list[Detection]:
        return [
            Detection(Box(o.box.x1 * width, o.box.y1 * height, o.box.x2 * width, o.box.y2 * height), o.label)
            for o in self.objects
        ]


def description_file(data: Path) -> Path | None:
    """The YAML file of a labelled set, given that file or its folder."""
    if data.suffix.lower() in (".yaml", ".yml"):
        return data
    return next((data / name for name in ("data.yaml", "data.yml", "dataset.yaml") if (data / name).is_file()), None)


class LabelledSet:
    """Reads `names`, `path` and the splits of an Ultralytics data file. Its `download` key is never run."""

    def __init__(self, data: Path) -> None:
        file = description_file(data)
        if file is None:
            raise UserError(
                f"'{data}' is not a labelled set: " + ("it has no data.yaml" if data.exists() else "it does not exist")
            )
        try:
            document = yaml.safe_load(file.read_bytes())
        except yaml.YAMLError as error:
            raise UserError(f"'{file}' is not YAML: {one_line(error)}") from None
        self._keys: dict[str, Any] = (
            {str(k).lower(): v for k, v in document.items()} if isinstance(document, dict) else {}
        )
        names = self._keys.get("names")
        if not names or not isinstance(names, dict | list):
            raise UserError(f"'{file}' has no list of class names")
        numbered = {str(k): v for k, v in (names.items() if isinstance(names, dict) else enumerate(names))}
        self.names = [str(numbered.get(str(index), index)) for index in range(len(numbered))]
        self.simulator = str(self._keys.get("simulator", ""))
        self._file = file
        root = file.parent / str(self._keys.get("path") or ".")
        self._root = root if root.is_dir() else file.parent

    def split(self, name: str, required: bool = True) -> list[Example]:
        entries = self._keys.get(name) or []
        folders = [self._root / str(entry) for entry in (entries if isinstance(entries, list) else [entries])]
        examples = [self._example(path) for folder in folders for path in _listed(folder)]
        if required and not examples:
            raise UserError(f"'{self._file}' names no folder of images for its '{name}' split")
        if examples and not any(example.objects for example in examples) and required:
            raise UserError(
                f"no image of the '{name}' split of '{self._file}' has labels; they belong in labels/, beside images/"
            )
        return examples

    def _example(self, image: Path) -> Example:
        before, found, after = f"{image.parent}/".rpartition("/images/")
        labels = Path(f"{before}/labels/{after}" if found else image.parent, f"{image.stem}.txt")
        objects = []
        for line, (index, x, y, width, height, *rest) in (
            number_table(labels, "class,x,y,w,h") if labels.exists() else ()
        ):
            if index not in range(len(self.names)) or max(x, y, width, height) > 1.01 or len(rest) > 1:
                raise UserError(
                    f"'{labels}' line {line}: expected a class below {len(self.names)} and four numbers from 0 to 1"
                )
            objects.append(Detection(Box.around(x, y, width, height), self.names[int(index)]))
        return Example(image, tuple(objects))


def _listed(entry: Path) -> list[Path]:
    """A split is a folder of images, or a text file with one image's path on each line."""
    if entry.suffix.lower() != ".txt":
        return image_files(entry, recursive=True)
    lines = entry.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    return [entry.parent / line.strip() for line in lines if line.strip()]
