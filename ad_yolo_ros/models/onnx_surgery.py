"""Cuts an ONNX detector where training and attacks need to get in."""

from __future__ import annotations

import contextlib
import copy
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import helper

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.backends.onnxruntime import open_graph
from ad_yolo_ros.detect.identify import identify, test_picture
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.preprocess import planes


def folded(model: Any) -> Any:
    """With all that does not depend on the pixels worked out, such as the grids of a fixed size."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        made = onnx.load(options.optimized_model_filepath)
    del made.opset_import[:]
    made.opset_import.extend(model.opset_import)
    return made


def between(model: Any, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
    """The part that makes `outputs` from `inputs`, with no shapes stated. None if it needs another input."""
    part, needed, nodes = copy.deepcopy(model), set(outputs) - set(inputs), []
    for node in reversed(model.graph.node):
        if needed & set(node.output):
            needed |= set(node.input) - set(inputs)
            nodes.append(node)
    if edit.image_input(model.graph).name in needed:
        return None
    del part.graph.input[:], part.graph.output[:], part.graph.value_info[:]
    for values, names in ((part.graph.input, inputs), (part.graph.output, outputs)):
        values.extend(helper.make_tensor_value_info(name, edit.FLOAT, None) for name in names)
    part.graph.input[0].CopyFrom(
        edit.image_input(model.graph) if inputs[0] == edit.image_input(model.graph).name else part.graph.input[0]
    )
    edit.replace_nodes(part.graph, nodes[::-1])
    return part


def last_convolutions(model: Any) -> list[Any]:
    """The learned ones that no other follows."""
    convolutions = {node.output[0] for node in edit.learned_layers(model.graph) if node.op_type == "Conv"}
    feeding: set[str] = set()
    last = []
    for node in reversed(model.graph.node):
        if node.output[0] in convolutions and node.output[0] not in feeding:
            last.append(node)
        if node.output[0] in convolutions or feeding & set(node.output):
            feeding |= set(node.input)
    return last[::-1]


def without_selection(model: Any, file: ModelFile) -> tuple[Any, str]:
    """Ends the graph at its whole table of candidates, and gives that table's layout.

    The choice of the best boxes leaves all the others without a gradient.
    """
    image, classes = edit.image_input(model.graph).name, len(file.names)
    first = next((i for i, node in enumerate(model.graph.node) if node.op_type in ("TopK", "NonMaxSuppression")), 0)
    floats = edit.float_names(model)
    joins = [
        node.output[0] for node in model.graph.node[:first] if node.op_type == "Concat" and node.output[0] in floats
    ]
    if joins:
        session = open_graph(between(model, [image], joins).SerializeToString(), 1, optimised=False)
        values = session.run(None, {image: planes(test_picture(file.size))})
        for name, value in reversed(list(zip(joins, values, strict=True))):
            with contextlib.suppress(UserError):
                if value.ndim == 3:
                    layout = identify(lambda _, value=value: ([value], file.size), classes).layout  # type: ignore[misc]
                    return between(model, [image], [name]), layout
    return model, file.layout
