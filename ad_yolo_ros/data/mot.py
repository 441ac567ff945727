"""Truth as tracks: MOTChallenge's `frame,id,x,y,w,h`, with frames from 1, or a file of one object's boxes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ad_yolo_ros.core.boxes import Box, Detection, classes_named, first_target, is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Truth
from ad_yolo_ros.data import single_object
from ad_yolo_ros.data.example import name_map
from ad_yolo_ros.data.layouts import visdrone
from ad_yolo_ros.data.tables import Row, in_order, lines_of, read_table

COLUMNS = "frame,id,x,y,w,h"
CLASS_TITLES = {"class", "class_id", "category", "label"}
MOT_CLASSES = (
    "person", "person on vehicle", "car", "bicycle", "motorcycle", "non-motorised vehicle", "static person",
    "distractor", "occluder", "occluder on the ground", "full occluder", "reflection", "crowd",
)  # fmt: skip
UNLABELLED_END = 0.1
"""The share of a recording that may follow the last row, although the objects were not leaving the picture."""


class _Mark(NamedTuple):
    frame: int
    identity: float
    box: Box
    visible: float
    label: str
    line: int = 0


class MotTruth:
    """The target is the id that a follower would start on, in the first frame that is asked for and has a box."""

    def __init__(self, path: Path, label: str, named: Box | None) -> None:
        self._path, self._label, self._named = path, label, named
        self._target: float | None = None
        self._frames: dict[int, dict[float, _Mark]] = defaultdict(dict)
        self._bystanders: dict[int, list[_Mark]] = defaultdict(list)
        titles, rows = read_table(path)
        self._row_a_frame = single_object.is_single_object(titles, rows)
        if self._row_a_frame:
            boxes = single_object.boxes_in(path, titles, rows)
            marks = [_Mark(frame, 1, box, 1.0, label) for frame, box in enumerate(boxes, start=1) if box]
        else:
            marks = list(_marks(path, titles, rows, label))
        if not marks:
            raise UserError(f"truth '{path}' has no rows of {COLUMNS}, nor of x,y,w,h")
        self._length = len(rows) if self._row_a_frame else max(mark.frame for mark in marks)
        for mark in marks:
            if not is_among(mark.label, label):
                self._bystanders[mark.frame].append(mark)
            elif self._frames[mark.frame].setdefault(mark.identity, mark)[:4] != mark[:4]:
                raise UserError(
                    f"'{path}' line {mark.line}: id {mark.identity:g} has two boxes in frame {mark.frame}; "
                    "give each vehicle its own id"
                )

    def at(self, frame: int, size: tuple[int, int]) -> Truth:
        marks = dict(self._frames.get(frame, {}))
        if self._target is None:
            identities = {mark.box: identity for identity, mark in marks.items() if mark.visible}
            start = first_target(identities, size, self._named)
            self._target = identities[start] if start else None
        target = marks.pop(self._target, None) if self._target is not None else None
        inside, rest = Box(0, 0, *size), (*marks.values(), *self._bystanders.get(frame, ()))
        others = tuple(Detection(mark.box.intersection(inside), mark.label) for mark in rest)
        if target is None:
            return Truth(None, 0.0, others)
        return Truth(target.box.intersection(inside), min(target.visible, target.box.covered_by(inside)), others)

    def misfit(self, count: int, size: tuple[int, int], whole: bool) -> str:
        """Why this is not the truth of the `count` frames that were read, which may be the `whole` recording."""
        if self._row_a_frame:
            too_short = self._length < count
        else:  # MOT has no row for an empty frame, so its rows may end where everything has left the picture
            middle = Box(0.02 * size[0], 0.02 * size[1], 0.98 * size[0], 0.98 * size[1])
            last = (*self._frames.get(self._length, {}).values(), *self._bystanders.get(self._length, ()))
            leaving = all(mark.box.covered_by(middle) < 0.9 for mark in last)
            too_short = self._length < (1 - UNLABELLED_END) * count and not leaving
        if too_short or (whole and self._length > count):
            return f"truth '{self._path}' is for {self._length} frames, and {count} were read"
        return ""


def _marks(path: Path, titles: list[list[str]], rows: list[Row], target: str) -> Iterator[_Mark]:
    """After the box come a flag, whose 0 means "ignore", and the class; then MOT's visible share, or VisDrone's two."""
    leading = COLUMNS.split(",")
    header = next((title for title in reversed(titles) if set(leading) <= set(title)), [])
    further = [name for name in header if name not in leading]
    class_at = next((6 + index for index, name in enumerate(further) if name in CLASS_TITLES), 7)
    rows = list(in_order(path, titles, rows, COLUMNS))
    is_visdrone = all(len(row.values) == 10 and {*row.values[8:]} <= {-1, 0, 1, 2} for row in rows)
    labels = _labels(path, rows, class_at, is_visdrone, target)
    ignored = [class_at != 6 and row.values[6:7] == [0] for row in rows]
    # MOT17 scores only pedestrians, and so flags every car.
    flags_count = len(set(labels)) == 1 or not all(
        flag for flag, label in zip(ignored, labels, strict=True) if is_among(label, target)
    )
    for row, label, flag in zip(rows, labels, ignored, strict=True):
        frame, identity, x, y, width, height, *rest = row.values
        if frame < 1 or frame % 1 or min(width, height) <= 0:
            raise UserError(f"'{path}' line {row.line}: frames count from 1, and w and h must be above 0")
        visible = rest[2] if len(rest) == 3 and class_at != 8 and 0 <= rest[2] <= 1 else 1.0
        visible = 0.25 if is_visdrone and rest[3] == 2 else visible  # more than half is hidden
        box = Box(x, y, x + width, y + height)
        yield _Mark(int(frame), identity, box, 0.0 if flag and flags_count else visible, label, row.line)


def _labels(path: Path, rows: list[Row], column: int, is_visdrone: bool, target: str) -> list[str]:
    """Each row's class. Where the file does not tell classes apart, every row is of the target's."""
    given: list[float | str] = [
        row.values[column] if math.isfinite(row.values[column]) else row.cells[column]
        for row in rows
        if len(row.cells) > column
    ]
    listed = path.with_name("labels.txt")
    own = lines_of(listed) if listed.is_file() and listed != path else []
    names = name_map(own or (visdrone.NAMES if is_visdrone else MOT_CLASSES), classes_named(target))
    numbered: dict[float | str, str] = dict(enumerate(map(names.__getitem__, own or names), start=1))
    numbered.update(name_map({each for each in given if isinstance(each, str)}, classes_named(target)).items())
    # MOT15 has a position in the world in the eighth to tenth of its columns.
    are_positions = column == 7 and not is_visdrone and all(len(row.cells) == 10 for row in rows)
    named_by_list = any(is_among(names[name], target) for name in own) and set(given) <= numbered.keys()
    if len(given) < len(rows) or are_positions or (len(set(given)) < 2 and not named_by_list):
        return [target] * len(rows)
    labels = [numbered.get(each, "other") for each in given]
    strange = not (own or is_visdrone) and set(given) - numbered.keys() - {-1}
    if strange or not any(is_among(label, target) for label in labels):
        there = ", ".join(sorted({numbered.get(each) or f"{each:g}" for each in given})[:12])
        raise UserError(
            f"truth '{path}' has no class known to be '{target}' (it has: {there}); "
            "set target, or name its classes from 1, one on each line, in a labels.txt beside it"
        )
    return labels
