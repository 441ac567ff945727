"""PatchZero (Xu et al., 2023): a segmenter marks the pixels of patches, and they are painted in the mean colour."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import shipped
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import Settings

MEAN_GREY = 114
GROW_PX = 2
KIND = "patch segmenter"
"""Its `task`, in the ONNX metadata."""


def segmenter_file(settings: Settings) -> Path:
    path = Path(settings.defence_weights) if settings.defence_weights else shipped("models") / "patchzero"
    path = path / "segmenter.onnx" if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"defence_weights '{path}' are not a file")
    return path


class PatchZero:
    """The segmenter takes 1 × RGB × rows × columns, from 0 to 1, and gives a logit for each pixel."""

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime  # only here, to keep it out of a node that has another runtime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no base class
            raise UserError(f"defence_weights '{path}' do not load: {one_line(error, 160)}") from None
        if self._session.get_modelmeta().custom_metadata_map.get("task") != KIND:
            raise UserError(f"defence_weights '{path}' are not a {KIND}; ad-yolo train --method patchzero makes one")

    def mask(self, image: Image) -> Image:
        (logits,) = self._session.run(None, {"images": cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True)})
        grow = np.ones((2 * GROW_PX + 1,) * 2, np.uint8)
        return np.asarray(cv2.dilate((logits[0, 0] > 0).astype(np.uint8), grow), np.uint8)

    def __call__(self, image: Image) -> Image:
        cleaned = image.copy()
        cleaned[self.mask(image) > 0] = MEAN_GREY
        return cleaned
