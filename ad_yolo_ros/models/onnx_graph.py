"""Between torch modules and ONNX graphs, in both directions."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx2torch
import torch
from onnx2torch.node_converters.registry import add_converter
from onnx2torch.utils.common import OperationConverterResult, onnx_mapping_from_node
from torch import Tensor, nn
from torch.nn import functional

from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.models.device import best_device

Axes = dict[str, dict[int, str]]
OPSET = 17
warnings.filterwarnings("ignore", category=UserWarning, module="onnx2torch")  # its way of slicing


def traced(module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], axes: Axes | None) -> Any:
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module, tuple(inputs.values()), buffer, input_names=list(inputs), output_names=outputs,
            opset_version=OPSET, dynamic_axes=axes, dynamo=False,
        )  # fmt: skip
    return onnx.load_from_string(buffer.getvalue())


def write_graph(graph: Any, metadata: Mapping[str, object], path: Path) -> None:
    onnx.helper.set_model_props(graph, {name: str(value) for name, value in metadata.items()})
    with atomically(path) as partial:
        partial.write_bytes(graph.SerializeToString())


def as_module(model: Any) -> Any:
    """Changes the graph that it is given."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    # onnx2torch knows no opset past 17. Later ones change a detector's operators only in what is undone here.
    for node in graph.node:
        for attribute in [a for a in node.attribute if node.op_type == "Split" and a.name == "num_outputs"]:
            node.attribute.remove(attribute)
        for index, limit in ((1, -math.inf), (2, math.inf)) if node.op_type == "Clip" else ():
            if node.input[index : index + 1] == [""]:  # onnx2torch takes a limit that is left out for a variable
                node.input[index] = f"{node.output[0]}/limit-{index}"
                graph.initializer.append(onnx.numpy_helper.from_array(np.array(limit, np.float32), node.input[index]))
        if node.op_type in ("ReduceMax", "ReduceMin", "ReduceMean") and len(node.input) == 2:
            axes = onnx.numpy_helper.to_array(constants[node.input.pop()]).tolist()
            node.attribute.append(onnx.helper.make_attribute("axes", axes))
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx"):
            opset.version = min(opset.version, OPSET)
    return onnx2torch.convert(model).eval()


def frozen_graph(path: Path) -> Any:
    return as_module(edit.load(path.read_bytes())).requires_grad_(False).to(best_device())


class _GridSample(nn.Module):
    """Deformable attention needs it, and onnx2torch has none."""

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        super().__init__()
        mode = "nearest" if attributes.get("mode") == "nearest" else "bilinear"
        self._options = mode, attributes.get("padding_mode", "zeros"), bool(attributes.get("align_corners"))

    def forward(self, features: Tensor, grid: Tensor) -> Tensor:
        return functional.grid_sample(features, grid, *self._options)


@add_converter(operation_type="GridSample", version=16)
def _grid_sample(node: Any, graph: Any) -> Any:
    return OperationConverterResult(_GridSample(node.attributes), onnx_mapping_from_node(node))
