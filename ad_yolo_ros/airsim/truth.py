"""Exact boxes from the segmentation image. AirSim's own detection boxes are loose and flicker."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.airsim.segments import Painter, codes_of
from ad_yolo_ros.config.source import SourceSettings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image, Intrinsics, Truth
from ad_yolo_ros.core.pose import Pose

MAX_OBJECTS = 254
CAR_FILL = 0.62
"""The share of its projected cuboid that an unhidden car fills, at the low end: doubt counts as in view."""


def regions(segmentation: Image) -> dict[int, tuple[Box, int]]:
    """The box and pixel count of each colour, from the runs of equal pixels in each row."""
    codes = codes_of(segmentation)
    width = codes.shape[1]
    begins = np.ones(codes.shape, bool)
    np.not_equal(codes[:, 1:], codes[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=codes.size)
    rows, columns = np.divmod(starts, width)
    colours = codes.ravel()[starts]
    found = {}
    for colour in np.unique(colours):
        own = colours == colour
        edges = columns[own].min(), rows[own].min(), (columns[own] + lengths[own]).max(), rows[own].max() + 1
        found[int(colour)] = Box(*map(float, edges)), int(lengths[own].sum())
    return found


class TruthReader:
    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._colours: dict[int, int] = {}
        self._labels: dict[int, str] = {}

    def label_scene(self, airsim: AirSim, aims: Iterable[object]) -> None:
        """Gives the target id 1, each labelled object an id of its own, and all else 0. `aims` is as for `palette`."""
        objects = airsim.objects()
        target, patterns = self._settings.target_object, self._settings.label_patterns
        others = [
            (name, label)
            for name in sorted(set(objects) - {target, airsim.vehicle})
            if (label := next((label for label, pattern in patterns.items() if pattern.fullmatch(name)), None))
        ]
        if len(others) > MAX_OBJECTS:
            raise UserError(f"labels match {len(others)} objects and AirSim can tell {MAX_OBJECTS} apart; narrow them")
        painter = Painter(airsim, objects)
        painter.clear()
        if not painter.paint(target, 1):
            raise UserError(f"no mesh is named '{target}'; set SegmentationSettings.MeshNamingMethod to OwnerName")
        if missing := [each for each in range(1, len(others) + 2) if each not in self._colours]:
            self._colours = painter.palette(target, missing, aims, self._colours)
            painter.paint(target, 1)
        for segment_id, (name, _) in enumerate(others, start=2):
            painter.paint(name, segment_id)
        self._labels = {self._colours[segment_id]: label for segment_id, (_, label) in enumerate(others, start=2)}

    def read(self, segmentation: Image, intrinsics: Intrinsics, camera: Pose, target: Pose) -> Truth:
        found = regions(segmentation)
        box, pixels = found.get(self._colours[1], (None, 0))
        return Truth(
            box,
            visible=min(1.0, pixels / (CAR_FILL * self._outline_px(intrinsics, camera, target))),
            others=tuple(
                Detection(box, self._labels[code]) for code, (box, _) in found.items() if code in self._labels
            ),
            camera_m=(camera.x, camera.y),
            target_m=(target.x, target.y),
        )

    def masks(self, segmentation: Image) -> list[tuple[str, Any]]:
        """The class and the pixels of each labelled object in view."""
        codes, labels = codes_of(segmentation), self._labels | {self._colours[1]: self._settings.target_class}
        return [(labels[code], codes == code) for code in regions(segmentation) if code in labels]

    def _outline_px(self, intrinsics: Intrinsics, camera: Pose, target: Pose) -> float:
        """The area of the target's cuboid in the image, with nothing in the way and no frame edge."""
        length, width, height = (
            self._settings.target_length_m,
            self._settings.target_width_m,
            self._settings.target_height_m,
        )
        corners = np.array(list(itertools.product((-length / 2, length / 2), (-width / 2, width / 2), (0, -height))))
        ahead, right, down = ((corners @ target.rotation.T + target.position - camera.position) @ camera.rotation).T
        if ahead.min() < 0.1:
            return math.inf
        points = np.stack([intrinsics.fx * right / ahead, intrinsics.fy * down / ahead], axis=1).astype(np.float32)
        return max(1.0, cv2.contourArea(cv2.convexHull(points)))
