"""Exact boxes from the segmentation image. AirSim's own detection boxes are loose and flicker."""

from __future__ import annotations

import itertools
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.airsim import structs
from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image, Intrinsics, Truth
from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.core.settings import Settings

MAX_OBJECTS = 254
CAR_FILL = 0.62
"""The share of its projected cuboid that an unhidden car fills, at the low end: doubt counts as in view."""


def _codes(image: Image) -> NDArray[np.uint32]:
    return cv2.cvtColor(image, cv2.COLOR_BGR2BGRA).view(np.uint32)[..., 0]


def regions(segmentation: Image) -> dict[int, tuple[Box, int]]:
    """The box and pixel count of each colour, from the runs of equal pixels in each row."""
    codes = _codes(segmentation)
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
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._colours: dict[int, int] = {}
        self._labels: dict[int, str] = {}

    def label_scene(self, airsim: AirSim) -> None:
        """Gives the target id 1, each labelled object an id of its own, and all else 0."""
        target, patterns = self._settings.target_object, self._settings.label_patterns
        others = [
            (name, label)
            for name in sorted(set(airsim.objects()) - {target, airsim.vehicle})
            if (label := next((label for label, pattern in patterns.items() if pattern.fullmatch(name)), None))
        ]
        if len(others) > MAX_OBJECTS:
            raise UserError(f"labels match {len(others)} objects and AirSim can tell {MAX_OBJECTS} apart; narrow them")
        self._learn_colours(airsim, len(others) + 1)
        airsim.set_segment(None, 0)
        if not airsim.set_segment(target, 1):
            raise UserError(f"no mesh is named '{target}'; set SegmentationSettings.MeshNamingMethod to OwnerName")
        for segment_id, (name, _) in enumerate(others, start=2):
            airsim.set_segment(name, segment_id)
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
        codes, labels = _codes(segmentation), self._labels | {self._colours[1]: self._settings.target_class}
        return [(labels[code], codes == code) for code in regions(segmentation) if code in labels]

    def _learn_colours(self, airsim: AirSim, count: int) -> None:
        """The palette differs between forks, versions and gamma settings, so paint the world and look."""
        missing = [segment_id for segment_id in range(1, count + 1) if segment_id not in self._colours]
        if not missing:
            return
        airsim.set_segment(None, 0)
        blank = [codes for codes in (self._look(airsim) for _ in range(10)) if codes is not None]
        for segment_id in missing:
            airsim.set_segment(None, segment_id)
            for _ in range(30):  # a new id can take a few frames to show
                codes = self._look(airsim)
                changed = codes[codes != blank[-1]] if blank and codes is not None else np.empty(0)
                colours, counts = np.unique(changed, return_counts=True)
                if len(colours) and (colour := int(colours[counts.argmax()])) not in self._colours.values():
                    self._colours[segment_id] = colour
                    break
            else:
                raise UserError(f"camera '{airsim.camera}' gives no segmentation image that follows the object ids")

    @staticmethod
    def _look(airsim: AirSim) -> Any:
        pictures = airsim.pictures(structs.SEGMENTATION)
        return _codes(pictures[0].image)[::8, ::8] if pictures else None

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
