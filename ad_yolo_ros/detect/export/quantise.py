"""INT8 weights as ONNX with Q/DQ nodes, in the one form that OpenVINO, ONNX Runtime and TensorRT all take."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.preprocess import planes

PER_CHANNEL_OPSET = 13


class _Feed(quantization.CalibrationDataReader):
    def __init__(self, name: str, images: Sequence[Image], source: ModelFile) -> None:
        self._inputs = ({name: planes(source.letterbox(image.shape).apply(image))} for image in images)

    def get_next(self) -> Any:
        return next(self._inputs, None)


def quantised(model: Any, images: Sequence[Image], source: ModelFile) -> Any:
    """Each convolution and linear layer gets INT8 inputs and weights; the ranges are the extremes over `images`."""
    if max(opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.name}#{index}"  # the quantiser goes by names, which ONNX does not require
    inside = {node.name for node in edit.body(model)}
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, Path(folder, "fp32.onnx"))
            quantization.quantize_static(
                Path(folder, "fp32.onnx"),
                Path(folder, "int8.onnx"),
                _Feed(edit.image_input(model.graph).name, images, source),
                op_types_to_quantize=list(edit.PRODUCTS),
                nodes_to_quantize=[node.name for node in edit.learned_layers(model.graph) if node.name in inside],
                per_channel=True,
                reduce_range=True,  # with 8-bit weights, a CPU without VNNI overflows its 16-bit sums
                extra_options={
                    "ActivationSymmetric": True,  # TensorRT takes no zero point and no INT32 bias
                    "QuantizeBias": False,
                    "OpTypesToExcludeOutputQuantization": list(edit.PRODUCTS),
                },
            )
            return onnx.load(Path(folder, "int8.onnx"))
    finally:
        logging.disable(logging.NOTSET)
