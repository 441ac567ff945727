"""The ONNX graph that goes into a TensorRT engine: from a uint8 BGR frame to its best candidates.

Every tensor's type is written in the graph, as TensorRT 11 requires and 10 allows, so both build the same one.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect import on_onnxruntime
from ad_yolo_ros.detect.decode import MAX_BOXES, Layout
from ad_yolo_ros.detect.finder import Finder
from ad_yolo_ros.detect.model_file import ModelFile

INPUT, OUTPUT = "frame", "candidates"
MAX_CANDIDATES = 10 * MAX_BOXES
"""An object has about ten. TensorRT 10 picks at most 3,840."""


class _Nodes(list[Any]):
    def __init__(self, graph: Any, prefix: str) -> None:
        self._graph, self._prefix = graph, prefix

    def add(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """An input that is not a name becomes a constant."""
        stem = f"{self._prefix}/{len(self)}"
        names = [given if isinstance(given, str) else f"{stem}/in{index}" for index, given in enumerate(inputs)]
        for name, given in zip(names, inputs, strict=True):
            if name is not given:
                self._graph.initializer.append(numpy_helper.from_array(np.asarray(given), name))
        made = [f"{stem}/out{index}" for index in range(outputs)]
        self.append(helper.make_node(operator, names, made, stem, **attributes))
        return made if outputs > 1 else made[0]

    def columns(self, rows: str, start: int, end: int) -> Any:
        return self.add("Slice", rows, [start], [end], [2])


def source_finder(model: ModelFile) -> Finder:
    """In FP32, since a CPU's FP16 would round the very boxes that the engine is held to."""
    widened = replace(model, content=edit.load(model.content).SerializeToString(), half=False, stride=0)
    return Finder(on_onnxruntime.Session(widened, max(1, cores() // 2)))


def engine_graph(source: Finder, precision: str) -> bytes:
    """From a `source_finder`. Rows come out as corners, score and class."""
    model, layout, shape = source.model, source.layout, source.output_shape
    made = onnx.load_from_string(model.content)
    graph = made.graph
    edit.fix_size(made, model.size)
    if precision == "fp16":
        edit.body_to_fp16(made)

    before, after = _Nodes(graph, "ad-yolo/before"), _Nodes(graph, "ad-yolo/after")
    pixels = before.add("Cast", INPUT, to=TensorProto.FLOAT)  # all that TensorRT can do with uint8
    planes = before.add("Gather", before.add("Transpose", pixels, perm=[0, 3, 1, 2]), [2, 1, 0], axis=1)
    before.add("Mul", planes, np.float32(1 / 255))
    before[-1].output[0] = edit.image_input(graph).name
    if layout is Layout.END_TO_END:
        count = shape[1]
        after.add("Identity", graph.output[0].name)
    else:
        count = min(MAX_CANDIDATES, shape[1 if layout is Layout.CLASSIC else 2])
        _best_rows(after, graph.output[0].name, layout, len(model.names), count)
    after[-1].output[0] = OUTPUT

    del graph.input[:], graph.output[:]
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, (1, *model.size, 3)))
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, (1, count, 6)))
    edit.replace_nodes(graph, [*before, *graph.node, *after])
    return bytes(made.SerializeToString())


def _best_rows(nodes: _Nodes, output: str, layout: Layout, classes: int, count: int) -> None:
    classic = layout is Layout.CLASSIC
    rows = output if classic else nodes.add("Transpose", output, perm=[0, 2, 1])
    score, label = nodes.add("TopK", nodes.columns(rows, 4 + classic, 4 + classic + classes), [1], axis=2, outputs=2)
    if classic:
        score = nodes.add("Mul", score, nodes.columns(rows, 4, 5))
    centre, half = nodes.columns(rows, 0, 2), nodes.add("Mul", nodes.columns(rows, 2, 4), np.float32(0.5))
    corners = nodes.add("Sub", centre, half), nodes.add("Add", centre, half)
    table = nodes.add("Concat", *corners, score, nodes.add("Cast", label, to=TensorProto.FLOAT), axis=2)
    _, best = nodes.add("TopK", nodes.add("Reshape", score, [1, -1]), [count], axis=1, outputs=2)
    nodes.add("Gather", table, nodes.add("Reshape", best, [-1]), axis=1)
