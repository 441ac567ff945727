"""A detector that gradients flow through, from `.pt` or ONNX weights."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import onnx
import onnx2torch
import torch
from onnx import TensorProto, numpy_helper
from torch import Tensor

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.detect.decode import Layout, layout_of
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.learn.network import read_network


class Victim:
    def __init__(self, weights: str, target: str) -> None:
        self.model = model = read_model(weights)
        self._class = model.class_index(target)
        # The checkpoint that an ONNX file came from is the same network, free of its fixed shape.
        checkpoint = model.path.with_suffix(".pt")
        self.takes_any_shape = checkpoint.is_file() and sha256(checkpoint.read_bytes()) in (
            model.sha256,
            model.source_sha256,
        )
        try:
            if self.takes_any_shape:
                self._network = read_network(checkpoint).fuse(verbose=False).to(memory_format=torch.channels_last)
            else:
                self._network = _from_onnx(model.onnx, model.end_to_end)
            self._network.eval().requires_grad_(False)
            self._layout = layout_of(model, self._run(torch.zeros(1, 3, *model.size)).shape)
        except (RuntimeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"gradients cannot be taken through '{weights}' ({one_line(error, 120)}); pass the .pt file"
            ) from None

    def candidates(self, images: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """For each image, every candidate's corners in input pixels, and its score for the target class."""
        outputs: dict[int, Tensor] = {}
        for shape in dict.fromkeys(image.shape for image in images):
            group = [index for index, image in enumerate(images) if image.shape == shape]
            for batch in [group] if self.takes_any_shape else [[index] for index in group]:
                outputs.update(zip(batch, self._run(torch.cat([images[index] for index in batch])), strict=True))
        return [self._decode(outputs[index]) for index in range(len(images))]

    def _run(self, images: Tensor) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # onnx2torch's way of slicing
            output = self._network(images.contiguous(memory_format=torch.channels_last))
        return output[0] if isinstance(output, tuple | list) else output

    def _decode(self, output: Tensor) -> tuple[Tensor, Tensor]:
        if self._layout is Layout.END_TO_END:
            return output[:, :4], output[:, 4] * (output[:, 5] == self._class)
        rows = output if self._layout is Layout.CLASSIC else output.T
        scores = rows[:, 4] * rows[:, 5 + self._class] if self._layout is Layout.CLASSIC else rows[:, 4 + self._class]
        if self.model.end_to_end:
            return rows[:, :4], scores
        return torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], dim=1), scores


def _from_onnx(content: bytes, end_to_end: bool) -> Any:
    """In FP32: half precision is slow on a CPU, and small gradients vanish in it."""
    model = onnx.load_from_string(content)
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
            attribute.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    if end_to_end:
        _drop_selection(graph)
    _even_splits(graph)
    _unshare_weights(graph)
    # onnx2torch knows no opset past 17. Later ones change YOLO's operators only in what was just undone.
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx"):
            opset.version = min(opset.version, 17)
    return onnx2torch.convert(model)


def _even_splits(graph: Any) -> None:
    for node in graph.node:
        for attribute in [a for a in node.attribute if node.op_type == "Split" and a.name == "num_outputs"]:
            node.attribute.remove(attribute)


def _unshare_weights(graph: Any) -> None:
    """The exporter stores equal weights once, behind Identity nodes, where onnx2torch does not look for them."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Identity" and node.input[0] in weights]:
        twin = graph.initializer.add()
        twin.CopyFrom(weights[node.input[0]])
        twin.name = node.output[0]
        graph.node.remove(node)


def _drop_selection(graph: Any) -> None:
    """Ends the graph where corners and scores are joined, before the choice of the best, which has no gradient."""
    scores = {node.output[0] for node in graph.node if node.op_type == "Sigmoid"}
    last = max(i for i, node in enumerate(graph.node) if node.op_type == "Concat" and scores & set(node.input))
    del graph.node[last + 1 :]
    del graph.output[:]
    graph.output.append(onnx.helper.make_tensor_value_info(graph.node[last].output[0], TensorProto.FLOAT, None))
