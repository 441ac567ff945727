"""Gives a simulator's objects their segmentation ids, and finds the colour in which each id shows."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.airsim import structs
from ad_yolo_ros.airsim.client import AirSim, Dialect
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image

REPAINT_S = 0.25
"""Allowed for each object. Cosys waits for a tick of the game for each mesh that it repaints."""
LOOKS = 30
"""A new id can take a few frames to show."""
_INDEX = "_[0-9]+"


def codes_of(image: Image) -> NDArray[np.uint32]:
    """Each pixel's colour as one number."""
    return cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).view(np.uint32)[..., 0]


class Painter:
    """Cosys names a mesh `<mesh>_<number>_<actor>`, and its later versions add `_<index>`."""

    def __init__(self, airsim: AirSim, objects: list[str]) -> None:
        self._airsim, self._objects = airsim, objects
        self._prefix, self._suffixes = (
            ("(.*_[0-9]+_)?", ["", _INDEX]) if airsim.dialect is Dialect.COSYS else ("", [""])
        )

    def clear(self) -> None:
        self._airsim.set_segment(".*", 0, REPAINT_S * len(self._objects))

    def paint(self, name: str, segment_id: int) -> bool:
        """The first name that is found settles whether there is an index. An optional one would take Car_3 for Car."""
        may_be_indexed = re.sub(f"{_INDEX}$", "", name) in set(self._objects) - {name}  # Car_3 as mesh 3 of Car
        pattern = self._prefix + re.sub(r"([][\\^$.|?*+(){}])", r"\\\1", name)
        for suffix in self._suffixes[:: -1 if may_be_indexed else 1]:
            if self._airsim.set_segment(pattern + suffix, segment_id):
                self._suffixes = [suffix]
                return True
        return False

    def palette(self, target: str, ids: list[int], aims: Iterable[object], known: dict[int, int]) -> dict[int, int]:
        """Adds the colours of `ids` to the `known` ones. They differ between forks, versions and gamma settings.

        Only the target is painted to find them. Each step of `aims` points the camera at it from another side.
        """
        for _ in aims:
            self.paint(target, 0)
            blanks = [codes for codes in (self._look() for _ in range(10)) if codes is not None]
            colours = dict(known)
            for segment_id in ids:
                self.paint(target, segment_id)
                if not blanks or (colour := self._new_colour(blanks[-1], set(colours.values()))) is None:
                    break
                colours[segment_id] = colour
            else:
                return colours
        raise UserError(
            f"camera '{self._airsim.camera}' gives no segmentation image in which '{target}' follows its id; "
            "choose a target_object that stands in the open"
        )

    def _new_colour(self, blank: Any, known: set[int]) -> int | None:
        for _ in range(LOOKS):
            if (codes := self._look()) is not None:
                colours, counts = np.unique(codes[codes != blank], return_counts=True)
                if len(colours) and (colour := int(colours[counts.argmax()])) not in known:
                    return colour
        return None

    def _look(self) -> Any:
        pictures = self._airsim.pictures(structs.SEGMENTATION)
        return codes_of(np.ascontiguousarray(pictures[0].image[::4, ::4])) if pictures else None
