"""OpenVINO on the CPU, with scaling inside the graph."""

from __future__ import annotations

import cv2
import numpy as np
import openvino as ov
from openvino.preprocess import PrePostProcessor

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect import graph
from ad_yolo_ros.detect.layouts import Outputs
from ad_yolo_ros.detect.model_file import ModelFile

_CORE = ov.Core()
"""One for the process, so that a swap of weights never unloads a plugin."""


class Session:
    """FP16 weights too are computed in FP32, and a CPU that has bf16 is kept from using it."""

    device = "CPU"

    def __init__(self, model: ModelFile, threads: int) -> None:
        self.model = model
        network = _CORE.read_model(_unsigned(model.content) if model.precision else model.content)
        steps = PrePostProcessor(network)
        steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        steps.input().model().set_layout(ov.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
        for index in range(len(network.outputs)):
            steps.output(index).tensor().set_element_type(ov.Type.f32)
        options = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._request = _CORE.compile_model(steps.build(), "CPU", options).create_infer_request()

    def canvas(self, shape: tuple[int, int]) -> Image:
        self._canvas, self._input = np.empty((*shape, 3), np.uint8), np.empty((1, *shape, 3), np.uint8)
        self._request.set_input_tensor(ov.Tensor(self._input, shared_memory=True))
        return self._canvas

    def __call__(self) -> Outputs:
        # OpenVINO 2026.5 folds its own swap of channels wrongly into a DETR, with no error.
        cv2.cvtColor(self._canvas, cv2.COLOR_BGR2RGB, self._input[0])
        return list(self._request.infer(share_outputs=True).values())


def _unsigned(content: bytes) -> bytes:
    """OpenVINO 2026.5 computes a signed INT8 convolution after a residual block's Concat wrongly, with no error."""
    model = graph.load(content)
    graph.unsign_activations(model.graph)
    return bytes(model.SerializeToString())
