"""OpenVINO on the CPU, with colour order and scaling inside the graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray
from openvino.preprocess import ColorFormat, PrePostProcessor

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect import graph
from ad_yolo_ros.detect.model_file import ModelFile

_CORE = ov.Core()
"""One for the process, so that a swap of weights never unloads a plugin."""


class Session:
    """FP16 weights too are computed in FP32, and a CPU that has bf16 is kept from using it."""

    device = "CPU"

    def __init__(self, model: ModelFile, threads: int) -> None:
        self.model = model
        steps = PrePostProcessor(_CORE.read_model(_unsigned(model.content) if model.precision else model.content))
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
        self._request = _CORE.compile_model(steps.build(), "CPU", options).create_infer_request()

    def canvas(self, shape: tuple[int, int]) -> Image:
        self._canvas = np.empty((1, *shape, 3), np.uint8)
        self._request.set_input_tensor(ov.Tensor(self._canvas, shared_memory=True))
        return np.asarray(self._canvas[0])

    def __call__(self) -> NDArray[Any]:
        return np.asarray(self._request.infer(share_outputs=True)[0])


def _unsigned(content: bytes) -> bytes:
    """OpenVINO 2026.5 computes a signed INT8 convolution after a residual block's Concat wrongly, with no error."""
    model = graph.load(content)
    graph.unsign_activations(model.graph)
    return bytes(model.SerializeToString())
