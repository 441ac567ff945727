"""ONNX Runtime on the CPU."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.model_file import ModelFile


class Session:
    def __init__(self, model: ModelFile, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other nodes need the cores
        self._session = onnxruntime.InferenceSession(model.onnx, options, ["CPUExecutionProvider"])
        self._input, self._output = self._session.get_inputs()[0].name, self._session.get_outputs()[0].name
        self._type = np.float16 if model.half else np.float32
        self.precision = "fp16" if model.half else "fp32"

    def __call__(self, image: Image) -> NDArray[Any]:
        tensor = cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True).astype(self._type, copy=False)
        return np.asarray(self._session.run([self._output], {self._input: tensor})[0])
