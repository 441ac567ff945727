"""Changes of size and number type in an ONNX detector. Each changes the model that it is given."""

from __future__ import annotations

import graphlib
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
PRODUCTS = ("Conv", "MatMul", "Gemm")
CONVOLUTIONAL = ("Add", "Mul", "Sigmoid", "MaxPool", "AveragePool", "Concat", "Resize")


class Nodes(list[Any]):
    """New nodes for a graph."""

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


def load(content: bytes) -> Any:
    """In the form that the functions here expect: FP32, with weights of their own for each node, and in order."""
    model = onnx.load_from_string(content)
    _to_fp32(model)
    _unshare_weights(model.graph)
    nodes = list(model.graph.node)  # Ultralytics' FP16 export leaves them out of order
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    needs = {index: {makers[name] for name in _inputs(node) if name in makers} for index, node in enumerate(nodes)}
    if any(earlier >= index for index in needs for earlier in needs[index]):
        replace_nodes(model.graph, [nodes[index] for index in graphlib.TopologicalSorter(needs).static_order()])
    return model


def image_input(graph: Any) -> Any:
    weights = {tensor.name for tensor in graph.initializer}
    return next(value for value in graph.input if value.name not in weights)


def fix_size(model: Any, size: tuple[int, int]) -> None:
    for dimension, value in zip(image_input(model.graph).type.tensor_type.shape.dim, (1, 3, *size), strict=True):
        dimension.dim_value = value


def _to_fp32(model: Any) -> None:
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == HALF:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == HALF:
            attribute.i = FLOAT
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == HALF:
            value.type.tensor_type.elem_type = FLOAT


def _unshare_weights(graph: Any) -> None:
    """Other tools do not look for weights behind a Cast, or the Identity by which equal ones are stored once."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in list(graph.node):
        weight = weights.get(node.input[0]) if node.op_type in ("Identity", "Cast") else None
        if weight is not None and all(each.i == weight.data_type for each in node.attribute if each.name == "to"):
            twin = weights[node.output[0]] = graph.initializer.add()
            twin.CopyFrom(weight)
            twin.name = node.output[0]
            graph.node.remove(node)
    replace_nodes(graph, list(graph.node))


def halve_weights(graph: Any) -> None:
    """Stores each convolution's kernel in FP16, which halves the file. It still computes in FP32."""
    kernels, casts = {node.input[1] for node in graph.node if node.op_type == "Conv"}, []
    for tensor in (tensor for tensor in graph.initializer if tensor.name in kernels):
        casts.append(helper.make_node("Cast", [f"{tensor.name}/half"], [tensor.name], to=FLOAT))
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), casts[-1].input[0]))
    replace_nodes(graph, [*casts, *graph.node])


def learned_layers(graph: Any) -> list[Any]:
    """Convolutions and linear layers. A fixed sum over box bins, which has one output and no bias, is neither."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    return [
        node
        for node in graph.node
        if not node.name.startswith("ad-yolo/")  # those scale the pixels
        if (node.op_type == "Conv" and (len(node.input) > 2 or shapes.get(node.input[1], [2])[0] > 1))
        or (node.op_type in ("MatMul", "Gemm") and min(shapes.get(node.input[1], [1]), default=1) > 1)
    ]


def body(model: Any) -> list[Any]:
    """The nodes from the image to the last learned convolutions or linear layers.

    What follows turns features into pixel positions, and needs more digits than FP16 or INT8 have.
    """
    graph, floats = model.graph, float_names(model)
    learned = {node.output[0] for node in learned_layers(graph)}
    flowing, downstream = {image_input(graph).name}, []
    for node in graph.node:
        if flowing & set(node.input) and floats & set(node.output):
            flowing |= floats & set(node.output)
            downstream.append(node)
    needed: set[str] = set()
    found = []
    for node in reversed(downstream):
        if node.output[0] in learned or needed & set(node.output):
            needed |= set(node.input)
            found.append(node)
    return found[::-1]


def body_to_fp16(model: Any) -> None:
    """Input and output stay FP32."""
    graph, floats = model.graph, float_names(model)
    inner = body(model)
    # A transformer works out positions, norms and sampling points among its layers, and those need every digit.
    if any(node.op_type != "Conv" for node in learned_layers(graph)):
        last_conv = max((index for index, node in enumerate(inner) if node.op_type == "Conv"), default=-1)
        inner = [
            node
            for index, node in enumerate(inner)
            if node.op_type in (*PRODUCTS, "Relu") or (index <= last_conv and node.op_type in CONVOLUTIONAL)
        ]
    halved = {name for node in inner for name in node.output} & floats
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes, made = [], set()

    def cast(name: str, kind: int) -> str:
        other = f"{name}/as-{kind}"
        if other not in made:
            made.add(other)
            if name in weights:
                graph.initializer.append(
                    numpy_helper.from_array(numpy_helper.to_array(weights[name]).astype(np.float16), other)
                )
            else:
                nodes.append(helper.make_node("Cast", [name], [other], to=kind))
        return other

    for node in graph.node:
        inside = bool(halved & set(node.output))
        for index, name in enumerate(node.input):
            wants_half = inside and (index == 0 or node.op_type != "Resize")  # its scales are always FP32
            if name in floats and wants_half != (name in halved):
                node.input[index] = cast(name, HALF if wants_half else FLOAT)
        if inside and node.op_type == "Cast":
            next(attribute for attribute in node.attribute if attribute.name == "to").i = HALF
        nodes.append(node)
    del graph.value_info[:]
    replace_nodes(graph, nodes)


def unsign_activations(graph: Any) -> None:
    """The same numbers as UINT8, with each zero point moved up by 128."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    weights |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    signed, moved = set(), {}
    for node in graph.node:
        starts = node.op_type == "QuantizeLinear" and node.input[0] not in weights
        ends = node.op_type == "DequantizeLinear" and node.input[0] in signed
        zero = weights.get(node.input[2]) if (starts or ends) and len(node.input) > 2 else None
        if zero is not None and zero.data_type == TensorProto.INT8:
            signed.add(node.output[0])
            name = node.input[2] = f"{node.input[2]}/unsigned"
            moved[name] = numpy_helper.from_array(
                (numpy_helper.to_array(zero).astype(int) + 128).astype(np.uint8), name
            )
    graph.initializer.extend(moved.values())
    del graph.value_info[:]


def drop_quantisation(graph: Any) -> None:
    """Keeps the rounded weights, and lets activations pass unrounded, so that gradients flow."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(node)
        elif node.op_type == "DequantizeLinear" and node.input[0] in weights:
            steps, scale, *zero = (weights[name].astype(np.float32) for name in node.input)
            shape = [1] * steps.ndim
            shape[next((a.i for a in node.attribute if a.name == "axis"), 1) % steps.ndim] = -1
            values = (steps - (zero[0].reshape(shape) if zero else 0)) * scale.reshape(shape)
            graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        else:
            nodes.append(helper.make_node("Identity", node.input[:1], node.output))
    del graph.value_info[:]
    replace_nodes(graph, nodes)


def replace_nodes(graph: Any, nodes: list[Any]) -> None:
    """Also drops the weights that they do not use."""
    used = {name for node in nodes for name in _inputs(node)}
    inputs = [value for value in graph.input if value.name in used]
    weights = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, graph.output, weights, value_info=graph.value_info))


def _inputs(node: Any) -> set[str]:
    """With what its branches or its loop read."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return {*node.input, *(name for each in inner for name in _inputs(each))} - {""}


def float_names(model: Any) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.output, *graph.value_info)
    return {value.name for value in values if value.type.tensor_type.elem_type == FLOAT} | {
        tensor.name for tensor in graph.initializer if tensor.data_type == FLOAT
    }
