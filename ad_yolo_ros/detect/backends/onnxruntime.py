"""ONNX Runtime on the CPU."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.layouts import Outputs
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.preprocess import planes

onnxruntime.set_default_logger_severity(4)


def open_graph(content: bytes, threads: int, optimised: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other nodes need the cores
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


class Session:
    device = "CPU"

    def __init__(self, model: ModelFile, threads: int) -> None:
        self.model, self._session = model, open_graph(model.content, threads)
        self._input = self._session.get_inputs()[0].name
        self._type = np.float16 if model.half else np.float32

    def canvas(self, shape: tuple[int, int]) -> Image:
        self._canvas = np.empty((*shape, 3), np.uint8)
        return self._canvas

    def __call__(self) -> Outputs:
        tensor = planes(self._canvas).astype(self._type, copy=False)
        return list(self._session.run(None, {self._input: tensor}))
