"""From an ONNX graph to a plan for this GPU. The calls are the same in TensorRT 10 and 11."""

from __future__ import annotations

import tensorrt as trt

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.backends.tensorrt_log import LOG


def build_plan(graph: bytes) -> bytes:
    builder = trt.Builder(LOG)
    # The flag's value is 1 in TensorRT 10, and 0 in 11, where every network has it.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, LOG)
    if not parser.parse(graph):
        cause = " ".join(parser.get_error(0).desc().split())[:300] if parser.num_errors else LOG.why()
        raise UserError(f"TensorRT cannot read the graph: {cause}")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # or what is meant to be FP32 would have the digits of FP16
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise UserError(f"TensorRT cannot build the graph: {LOG.why()}")
    return bytes(plan)
