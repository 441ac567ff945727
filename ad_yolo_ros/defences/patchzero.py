"""PatchZero (Xu et al., 2023): a segmenter marks the pixels of patches, and they are painted in the mean colour."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.base import Filter, Surrogate
from ad_yolo_ros.defences.network import network_file, open_network

if TYPE_CHECKING:
    from torch import Tensor

MEAN_GREY = 114
GROW_PX = 2
KIND = "patch segmenter"
"""Its `task`, in the ONNX metadata."""


class PatchZero(Filter):
    """The segmenter takes 1 × RGB × rows × columns, from 0 to 1, and gives a logit for each pixel."""

    is_local = True

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self._session = open_network(self.weights_file(settings), KIND, settings)

    @classmethod
    def weights_file(cls, settings: DetectorSettings) -> Path:
        return network_file(settings, "segmenter.onnx")

    def mask(self, image: Image) -> Image:
        (logits,) = self._session.run(None, {"images": cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True)})
        grow = np.ones((2 * GROW_PX + 1,) * 2, np.uint8)
        return np.asarray(cv2.dilate((logits[0, 0] > 0).astype(np.uint8), grow), np.uint8)

    def filter(self, image: Image) -> Image:
        cleaned = image.copy()
        cleaned[self.mask(image) > 0] = MEAN_GREY
        return cleaned

    def stand_in(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self._zeroing(image)

    @functools.cached_property
    def _zeroing(self) -> Surrogate:
        from ad_yolo_ros.defences.bpda import Zeroing
        from ad_yolo_ros.models.onnx_graph import frozen_graph

        return Zeroing(frozen_graph(self.weights_file(self.settings)))
