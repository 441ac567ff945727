"""A thermal frame from Unreal's AirSim, whose own Infrared image is only each object's segmentation id as a grey.

Those ids are the truth's, so they cannot be temperatures too. The temperatures are given to the classes instead.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.thermal import sensed

SCENERY_C, VEHICLE_C, PERSON_C = 14.0, 18.0, 27.0
SUN_K = 8.0
"""How much warmer black is than white."""


def infrared(scene: Image, masks: Iterable[tuple[str, Any]], moment: int) -> Image:
    base = np.full(scene.shape[:2], SCENERY_C, np.float32)
    for label, mask in masks:
        base[mask] = PERSON_C if label.casefold() in ("person", "pedestrian") else VEHICLE_C
    darkness = 1 - cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY) / np.float32(255)
    return sensed(np.asarray(base + SUN_K * darkness, np.float32), moment)
