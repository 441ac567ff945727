"""The ONNX graph that goes into a TensorRT engine: from a uint8 BGR frame to its best candidates.

Every tensor's type is written in the graph, as TensorRT 11 requires and 10 allows, so both build the same one.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper

from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.backends import onnxruntime as on_onnxruntime
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.postprocess import MAX_BOXES
from ad_yolo_ros.detect.predictor import Predictor

INPUT, OUTPUT = "frame", "candidates"
MAX_CANDIDATES = 10 * MAX_BOXES
"""An object has about ten. TensorRT 10 picks at most 3,840."""


def source_predictor(model: ModelFile) -> Predictor:
    """In FP32, since a CPU's FP16 would round the very boxes that the engine is held to."""
    widened = replace(model, content=edit.load(model.content).SerializeToString(), half=False, stride=0)
    return Predictor(on_onnxruntime.Session(widened, max(1, cores() // 2)))


def engine_graph(source: Predictor, precision: str) -> tuple[bytes, str]:
    """From a `source_predictor`: the graph, and the layout of its output.

    Of a grid's thousands of candidates, only the best leave the GPU. A transformer has few, and keeps its outputs.
    """
    model, outputs = source.model, source.session()
    made = onnx.load_from_string(model.content)
    graph = made.graph
    edit.fix_size(made, model.size)
    if precision == "fp16":
        edit.body_to_fp16(made)

    before, after = edit.Nodes(graph, "ad-yolo/before"), edit.Nodes(graph, "ad-yolo/after")
    pixels = before.add("Cast", INPUT, to=TensorProto.FLOAT)  # all that TensorRT can do with uint8
    planes = before.add("Gather", before.add("Transpose", pixels, perm=[0, 3, 1, 2]), [2, 1, 0], axis=1)
    before.add("Mul", planes, np.float32(1 / 255))
    before[-1].output[0] = edit.image_input(graph).name
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, (1, *model.size, 3)))
    if has_tail := model.layout in ("yolov8", "yolov5", "yolox-decoded"):
        classic = model.layout != "yolov8"
        count = min(MAX_CANDIDATES, outputs[0].shape[1 if classic else 2])
        _best_rows(after, graph.output[0].name, classic, len(model.names), count)
        after[-1].output[0] = OUTPUT
        described = [(OUTPUT, (1, count, 6))]
    else:
        described = [(value.name, each.shape) for value, each in zip(graph.output, outputs, strict=True)]
    del graph.output[:]
    for name, shape in described:  # a list of found boxes has no fixed length
        graph.output.append(
            helper.make_tensor_value_info(name, edit.FLOAT, shape if len(shape) > 2 else [None] * len(shape))
        )
    edit.replace_nodes(graph, [*before, *graph.node, *after])
    return bytes(made.SerializeToString()), "end2end" if has_tail else model.layout


def _best_rows(nodes: edit.Nodes, output: str, classic: bool, classes: int, count: int) -> None:
    rows = output if classic else nodes.add("Transpose", output, perm=[0, 2, 1])
    score, label = nodes.add("TopK", nodes.columns(rows, 4 + classic, 4 + classic + classes), [1], axis=2, outputs=2)
    if classic:
        score = nodes.add("Mul", score, nodes.columns(rows, 4, 5))
    centre, half = nodes.columns(rows, 0, 2), nodes.add("Mul", nodes.columns(rows, 2, 4), np.float32(0.5))
    corners = nodes.add("Sub", centre, half), nodes.add("Add", centre, half)
    table = nodes.add("Concat", *corners, score, nodes.add("Cast", label, to=TensorProto.FLOAT), axis=2)
    _, best = nodes.add("TopK", nodes.add("Reshape", score, [1, -1]), [count], axis=1, outputs=2)
    nodes.add("Gather", table, nodes.add("Reshape", best, [-1]), axis=1)
