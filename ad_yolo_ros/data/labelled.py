"""Labelled sets, in whichever layout they come."""

from __future__ import annotations

from pathlib import Path

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data import splits
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.layouts import ALL, Layout, coco, cvat, flir, kaist, visdrone, voc, yolo

LAYOUTS = "YOLO, COCO, VOC, CVAT, VisDrone, M3FD, FLIR ADAS or KAIST"


class LabelledSet:
    """A set with no splits is all `train`."""

    def __init__(self, data: Path, layout: Layout | None = None) -> None:
        layout = layout or _layout(data)
        if layout is None:
            cause = f"it is in no {LAYOUTS} layout" if data.exists() else "it does not exist"
            raise UserError(f"'{data}' is not a labelled set: {cause}")
        self.path, self.names, self.simulator, self._splits = data, layout.names, layout.simulator, layout.splits

    def split(self, name: str, required: bool = True) -> list[Example]:
        read = self._splits.get(name) or (self._splits.get(ALL) if name == "train" else None)
        examples = read() if read else []
        if required and not examples:
            others = ", ".join(split for split in self._splits if split != name)
            raise UserError(f"'{self.path}' has no images in a '{name}' split" + (f"; it has: {others}" * bool(others)))
        if required and not any(example.objects for example in examples):
            raise UserError(
                f"no image of the '{name}' split of '{self.path}' has labels; YOLO's belong in labels/, beside images/"
            )
        return examples

    def save_split(self, path: Path) -> None:
        """As a file that serves as a set with `train`, `val` and `test`."""
        if self.path.name == splits.FILE:
            path.write_text(splits.anchored(self.path))
        else:
            splits.save(self.path, splits.three_splits(Layout(self.names, self._splits)), path)

    def first_split(self, *names: str) -> str | None:
        """The first of these that the set has."""
        return next((name for name in names if name in self._splits), None)


def labelled_set(data: Path) -> LabelledSet | None:
    """None for anything else, such as a recording."""
    layout = _layout(data)
    return LabelledSet(data, layout) if layout else None


def _layout(data: Path) -> Layout | None:
    readers = (yolo, flir, kaist, coco, cvat, voc, visdrone)
    return splits.find(data, _layout) or next(filter(None, (reader.find(data) for reader in readers)), None)
