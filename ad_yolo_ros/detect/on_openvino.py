"""OpenVINO on the CPU, with colour order and scaling inside the graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray
from openvino.preprocess import ColorFormat, PrePostProcessor

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.model_file import ModelFile

_CORE = ov.Core()
"""One for the process, so that a swap of weights never unloads a plugin."""


class Session:
    precision = "fp32"
    """FP16 weights too are computed in FP32, and a CPU that has bf16 is kept from using it."""

    def __init__(self, model: ModelFile, threads: int) -> None:
        core = _CORE
        steps = PrePostProcessor(core.read_model(model.onnx))
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC")).set_color_format(
            ColorFormat.BGR
        )
        steps.input().model().set_layout(ov.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(ov.Type.f32).convert_color(ColorFormat.RGB).scale(255.0)
        steps.output(0).tensor().set_element_type(ov.Type.f32)
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._request = core.compile_model(steps.build(), "CPU", options).create_infer_request()

    def __call__(self, image: Image) -> NDArray[Any]:
        return np.asarray(self._request.infer([image[None]], share_inputs=True)[0])
