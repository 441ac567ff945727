"""A detector's weights as a torch module, from `.pt` or ONNX."""

from __future__ import annotations

from typing import Any

import onnx
import onnx2torch
import torch

from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.model_file import ModelFile, checkpoint_of
from ad_yolo_ros.learn.network import read_network


def torch_twin(model: ModelFile, selects: bool) -> Any:
    """In FP32: half precision is slow on a CPU, and small gradients vanish in it.

    Unless it `selects`, an end-to-end ONNX graph stops before its choice of the best boxes, which has no gradient.
    """
    if checkpoint := checkpoint_of(model):
        network = read_network(checkpoint).fuse(verbose=False).to(memory_format=torch.channels_last)
        return network.eval().requires_grad_(False)
    made = edit.load(model.content)
    edit.drop_quantisation(made.graph)
    if model.end_to_end and not selects:
        _drop_selection(made.graph)
    _even_splits(made.graph)
    _axes_as_attributes(made.graph)
    # onnx2torch knows no opset past 17. Later ones change YOLO's operators only in what was just undone.
    for opset in made.opset_import:
        if opset.domain in ("", "ai.onnx"):
            opset.version = min(opset.version, 17)
    return onnx2torch.convert(made).eval().requires_grad_(False)


def _even_splits(graph: Any) -> None:
    for node in graph.node:
        for attribute in [a for a in node.attribute if node.op_type == "Split" and a.name == "num_outputs"]:
            node.attribute.remove(attribute)


def _axes_as_attributes(graph: Any) -> None:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        if node.op_type in ("ReduceMax", "ReduceMin", "ReduceMean") and len(node.input) == 2:
            axes = onnx.numpy_helper.to_array(constants[node.input.pop()]).tolist()
            node.attribute.append(onnx.helper.make_attribute("axes", axes))


def _drop_selection(graph: Any) -> None:
    """Ends the graph where corners and scores are joined."""
    scores = {node.output[0] for node in graph.node if node.op_type == "Sigmoid"}
    last = max(i for i, node in enumerate(graph.node) if node.op_type == "Concat" and scores & set(node.input))
    del graph.node[last + 1 :]
    del graph.output[:]
    graph.output.append(onnx.helper.make_tensor_value_info(graph.node[last].output[0], onnx.TensorProto.FLOAT, None))
