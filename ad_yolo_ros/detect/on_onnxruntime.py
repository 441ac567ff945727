"""ONNX Runtime on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.letterbox import planes
from ad_yolo_ros.detect.model_file import ModelFile

onnxruntime.set_default_logger_severity(4)


class Session:
    device = "CPU"

    def __init__(self, model: ModelFile, threads: int) -> None:
        self.model = model
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other nodes need the cores
        self._session = onnxruntime.InferenceSession(model.content, options, ["CPUExecutionProvider"])
        self._input, self._output = self._session.get_inputs()[0].name, self._session.get_outputs()[0].name
        self._type = np.float16 if model.half else np.float32

    def canvas(self, shape: tuple[int, int]) -> Image:
        self._canvas = np.empty((*shape, 3), np.uint8)
        return self._canvas

    def __call__(self) -> NDArray[Any]:
        tensor = planes(self._canvas).astype(self._type, copy=False)
        return np.asarray(self._session.run([self._output], {self._input: tensor})[0])
