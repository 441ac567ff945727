"""Where a patch goes."""

from __future__ import annotations

import math

from ad_yolo_ros.config.attack import PlacementSettings
from ad_yolo_ros.core.boxes import Box

SLIDE_FROM_S, SLIDE_WIDTHS_PER_S, SLIDE_WIDTHS = 8.0, 0.15, 1.0


def patch_box(target: Box, ratio: float, offset: tuple[float, float] = (0, 0)) -> Box:
    """Equations 3 and 4 of the Ad_YOLO+ paper: a centred square with `ratio` of the box's area, in whole pixels.

    `offset` moves it right and down, in shares of the box's width and height.
    """
    side = max(1, round(math.sqrt(ratio * target.area)))
    x, y = target.centre
    left, top = round(x + offset[0] * target.width - side / 2), round(y + offset[1] * target.height - side / 2)
    return Box(left, top, left + side, top + side)


def place_on(target: Box, settings: PlacementSettings, time_s: float = 0.0) -> Box:
    """The square, before it is turned, that these settings put on a target this long into a run."""
    right, down = settings.offset
    if settings.placement == "sliding":
        right += min(SLIDE_WIDTHS, max(0.0, time_s - SLIDE_FROM_S) * SLIDE_WIDTHS_PER_S)
    return patch_box(target, settings.patch_ratio, (right, down))


def footprint(box: Box, angle_deg: float) -> Box:
    """The upright box around a square that is turned about its centre."""
    angle = math.radians(angle_deg)
    side = box.width * (abs(math.cos(angle)) + abs(math.sin(angle)))
    return Box.around(*box.centre, side, side) if angle_deg else box
