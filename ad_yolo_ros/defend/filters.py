"""Which filter the settings name. Each works on the frame at the size of the network's input."""

from __future__ import annotations

from collections.abc import Callable

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.defend.jedi import jedi
from ad_yolo_ros.defend.lgs import lgs
from ad_yolo_ros.defend.patchzero import PatchZero, segmenter_file

Filter = Callable[[Image], Image]


def filter_of(settings: Settings) -> Filter | None:
    if settings.defence == "patchzero":
        return PatchZero(segmenter_file(settings), settings.threads)
    return {"lgs": lgs, "jedi": jedi}.get(settings.defence)
