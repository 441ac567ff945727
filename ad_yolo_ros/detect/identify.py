"""Which layout a file has. A reading must fit the outputs' shapes, and give sound boxes for a real picture."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ad_yolo_ros import registry
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.images import read_image
from ad_yolo_ros.detect.layouts import NOISE, Array, Layout, Outputs, Pixels, Size
from ad_yolo_ros.detect.postprocess import decoded

CHECK_FRAMES = Path(__file__).with_name("check_frames")
"""Traffic from the built-in simulator."""
CONFIRMING_SCORE = 0.25
Run = Callable[[Layout], tuple[Outputs, Size]]
"""The network's outputs for `test_picture`, put in as a layout wants it, and the size that it had."""


class Reading(NamedTuple):
    layout: str
    confirmed: bool
    """Whether it found an object in the test picture."""


def layout_named(name: str, classes: int) -> Layout:
    with registry.LAYOUTS.blaming(name):
        layout: Layout = registry.LAYOUTS.load(name)(classes)
    return layout


def test_picture(size: Size) -> Image:
    return np.asarray(cv2.resize(read_image(CHECK_FRAMES / "1.jpg"), size[::-1]), np.uint8)


def identify(run: Run, classes: int, named: str = "auto") -> Reading:
    """Raises `UserError` unless just one layout fits, or the named one does."""
    readings, shapes = [], ""
    for name in registry.LAYOUTS.names() if named == "auto" else [named]:
        layout = layout_named(name, classes)
        outputs, size = run(layout)
        if not all(np.isfinite(each).all() for each in outputs) and layout.pixels == Pixels():
            raise UserError("it gives values that are not numbers; the file is damaged or training diverged")
        shapes = " and ".join("×".join(map(str, each.shape)) for each in outputs[:4])
        with registry.LAYOUTS.blaming(name):
            if layout.fits(outputs, size):
                boxes, scores = decoded(layout, outputs, size)
                if _are_sound(boxes, scores, size, layout.may_be_empty):
                    readings.append(Reading(name, bool((scores >= CONFIRMING_SCORE).any())))
    if len(readings) == 1:
        return readings[0]
    if readings:
        choices = " or ".join(f"layout:={each.layout}" for each in readings)
        raise UserError(f"its output of {shapes} can be read in {len(readings)} ways; choose with {choices}")
    which = "no known layout" if named == "auto" else f"not of layout {named}"
    raise UserError(
        f"its output of {shapes} is {which} for {classes} classes; check class_names, and see docs/your-data.md"
    )


def _are_sound(boxes: Array, scores: Array, size: Size, may_be_empty: bool) -> bool:
    """Scores are chances, and most boxes lie in the picture. Shares or logarithms, taken for pixels, are tiny."""
    if not (np.isfinite(boxes).all() and ((scores >= 0) & (scores <= 1 + 1e-3)).all()):
        return False
    boxes = boxes[scores.max(axis=1) > max(1e-8, NOISE * scores.max(initial=0))]
    if not len(boxes):
        return may_be_empty
    sides, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, 2:] + boxes[:, :2]) / 2 / size[::-1]
    inside = (abs(centres - 0.5) < 0.75).all(axis=1) & (sides >= 0).all(axis=1)
    return bool(inside.mean() > 0.8 and sides.max() > (2 if may_be_empty else 0.03 * min(size)))
