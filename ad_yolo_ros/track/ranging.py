"""Range and bearing of a vehicle from its box alone."""

from __future__ import annotations

import math

import numpy as np

from ad_yolo_ros.config.scene import GeometrySettings
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Intrinsics

SIZE_DOUBT = 0.15
FOOT_TO_CENTRE = 0.4
"""As a share of its depth. A vehicle meets the ground at its wheels, short of its end."""
_NEAR_M = np.geomspace(0.2, 500, 200)


def is_cut_below(box: Box, image_height: int) -> bool:
    """Then nothing tells how near the vehicle is, only how near it is at least."""
    return box.y2 >= image_height - max(2, 0.02 * box.height)


def range_and_bearing(box: Box, camera: Intrinsics, settings: GeometrySettings) -> tuple[float, float]:
    """Metres over the ground to the vehicle's centre, and radians to the left.

    There are two cues to the distance of its near end: where it meets the ground, which is upset by
    a swaying camera, and how tall it looks, which is upset by an odd size. Each counts by its precision.
    """
    pitch, height_m = math.radians(settings.camera_pitch_deg), settings.camera_height_m
    foot, top = (pitch + math.atan((y - camera.cy) / camera.fy) for y in (box.y2, box.y1))
    length_m, width_m = settings.target_length_m, settings.target_width_m
    near_m = _near_end_m(foot, top, length_m, settings)
    # A vehicle that looks wide is seen from the side, and so is less deep.
    wide_m = box.width / camera.fx * ((near_m + 1) * math.cos(pitch) + height_m * math.sin(pitch))
    depth_m = float(np.interp(wide_m, [0.55 * length_m, 0.8 * length_m], [length_m, (length_m + width_m) / 2]))
    near_m = _near_end_m(foot, top, depth_m, settings)
    if box.y1 <= 2 and foot > 0.01:  # cut off at the top, so its height means nothing
        near_m = min(near_m, height_m / math.tan(foot))
    if is_cut_below(box, camera.height) and foot > 0:  # cut off by the frame, so nearer than either cue says
        near_m = 0.8 * min(near_m, height_m / math.tan(foot))
    right, down = (box.centre[0] - camera.cx) / camera.fx, (box.centre[1] - camera.cy) / camera.fy
    bearing = math.atan2(-right, math.cos(pitch) - down * math.sin(pitch))
    return max(near_m + FOOT_TO_CENTRE * depth_m, 0.0) / max(math.cos(bearing), 0.3), bearing


def _near_end_m(foot: float, top: float, depth_m: float, settings: GeometrySettings) -> float:
    height_m, tall_m = settings.camera_height_m, settings.target_height_m
    # The outline's top is the back or front of the roof, or the far end of the bonnet.
    outline = ((0.25, 0.97), (0.6, 0.98), (0.95, 0.6))
    tops = np.min([np.arctan2(height_m - up * tall_m, _NEAR_M + along * depth_m) for along, up in outline], axis=0)
    spans = np.arctan2(height_m, _NEAR_M) - tops
    falling = slice(int(spans.argmax()), None)
    by_size = float(np.interp(top - foot, -spans[falling], _NEAR_M[falling]))
    if foot < 0.01:
        return by_size
    by_ground = height_m / math.tan(foot)
    ground_doubt_m = math.radians(settings.camera_sway_deg) * (height_m**2 + by_ground**2) / height_m
    size_doubt_m = SIZE_DOUBT * (by_size + depth_m / 2)
    return by_size + (by_ground - by_size) * size_doubt_m**2 / (size_doubt_m**2 + ground_doubt_m**2)
