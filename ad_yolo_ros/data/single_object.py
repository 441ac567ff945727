"""Truth for one object, a line for each frame: OTB's and UAV123's `x,y,w,h`, or VOT's four corners."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import box_around
from ad_yolo_ros.data.tables import Row, in_order, is_absent

CORNER_NAMES = ("x1,y1,x2,y2", "xmin,ymin,xmax,ymax", "left,top,right,bottom")


def is_single_object(titles: list[list[str]], rows: list[Row]) -> bool:
    """Eight numbers may also be a row of MOT, whose seventh is a flag, and which draws no rectangle."""
    given = [row.values for row in rows if not is_absent(row)]
    if any({"frame", "id"} <= set(title) for title in titles) or not given:
        return False
    if len(given[0]) != 8 or any(len(values) == 4 for values in given):
        return len(given[0]) in (4, 8)
    eights = [values for values in given if len(values) == 8]
    has_flags = all(abs(values[6]) <= 1 for values in eights)
    return sum(map(_is_rectangle, eights)) >= len(given) * (1 if has_flags else 0.5)


def _is_rectangle(values: list[float]) -> bool:
    """Roughly: its diagonals cross near their middles."""
    if not np.isfinite(values).all():
        return False
    a, b, c, d = np.reshape(values, (4, 2))
    return bool(np.abs(a + c - b - d).max() <= 0.25 * np.abs(a - c).max())


def boxes_in(path: Path, titles: list[list[str]], rows: list[Row]) -> list[Box | None]:
    """None where the object is out of view, which is written as NaN or as a box of no size."""
    corners = next((names for names in CORNER_NAMES for title in titles if set(names.split(",")) == set(title)), "")
    boxes: list[Box | None] = []
    for row in rows:
        if is_absent(row):
            boxes.append(None)
            continue
        values = next(in_order(path, titles, [row], corners or "x,y,w,h")).values
        if len(values) not in (4, 8) or not np.isfinite(values).all():
            raise UserError(f"'{path}' line {row.line}: expected x,y,w,h or four corners, found '{row.text}'")
        if len(values) == 4 and not corners:
            x, y, width, height = values
            box = Box(x, y, x + width, y + height)
        else:
            box = box_around(values)
        boxes.append(box if box.area else None)
    return boxes
