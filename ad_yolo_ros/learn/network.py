"""Ultralytics detection networks: made new, read from `.pt`, and written as `.pt` and ONNX."""

from __future__ import annotations

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
import ultralytics
from ultralytics.nn import tasks

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import atomically

Network = Any
"""An `ultralytics.nn.tasks.DetectionModel`. Its `args` carry `imgsz`, and our own `trained_on`."""

NEW_INPUT = (288, 384)


def new_network(names: list[str]) -> Network:
    """YOLOv8 at three quarters of the n model's width, with a narrower last stage and box head."""
    layout = tasks.yaml_model_load("yolov8n.yaml")
    layout.pop("yaml_file")
    layout |= {"scales": {"n": [0.33, 0.1875, 512]}, "reg_max": 8, "nc": len(names)}
    network = tasks.DetectionModel(layout, verbose=False)
    network.names, network.args = dict(enumerate(names)), {"imgsz": list(NEW_INPUT)}
    return network


def with_classes(network: Network, names: list[str]) -> Network:
    """A copy that also has these classes. What it knew of its own classes is kept."""
    known = list(network.names.values())
    names = known + [name for name in names if name.casefold() not in {k.casefold() for k in known}]
    wider = copy.deepcopy(network)
    head = wider.model[-1]
    for branches in (head.cv3, getattr(head, "one2one_cv3", None)):
        for branch in branches or ():
            old = branch[-1]
            branch[-1] = torch.nn.Conv2d(old.in_channels, len(names), 1)
            with torch.no_grad():
                branch[-1].bias.fill_(-7.0)
                branch[-1].weight[: len(known)], branch[-1].bias[: len(known)] = old.weight, old.bias
    head.no += len(names) - len(known)
    head.nc = wider.nc = wider.yaml["nc"] = len(names)
    wider.names = dict(enumerate(names))
    return wider


def read_network(path: Path) -> Network:
    """Goes around `YOLO()`, which swaps a file named like a classic YOLOv5 model for another that it downloads."""
    try:
        network, _ = tasks.load_checkpoint(path.absolute())
    except Exception as error:  # a foreign pickle can raise anything
        raise UserError(f"weights '{path}' are not an Ultralytics checkpoint: {one_line(error, 160)}") from None
    if network.task != "detect" or not isinstance(network.model[-1], tasks.Detect):
        raise UserError(
            f"weights '{path}' are a {network.task} model of type {type(network).__name__}; a YOLO detector is needed"
        )
    return network


def input_size(network: Network) -> tuple[int, int]:
    """Rows and columns."""
    size = network.args["imgsz"]
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


def write_checkpoint(network: Network, path: Path) -> None:
    """In Ultralytics' own format, at half precision."""
    saved = copy.deepcopy(network).half().to(memory_format=torch.contiguous_format).requires_grad_(False)
    arguments = {name: network.args[name] for name in ("imgsz", "trained_on") if name in network.args} | {
        "task": "detect"
    }
    saved.criterion, saved.args, saved.pt_path = None, arguments, None
    with atomically(path) as partial, partial.open("wb") as file:
        torch.save({"model": saved, "train_args": arguments, "version": ultralytics.__version__}, file)


def write_onnx(network: Network, path: Path, dynamic: bool, source_sha256: str) -> None:
    """With Ultralytics' metadata, so that their tools read it too. A dynamic model takes any multiple of the stride."""
    exported = copy.deepcopy(network).float().eval().fuse(verbose=False)
    head = exported.model[-1]
    head.export, head.format, head.dynamic, head.shape = True, "onnx", dynamic, None
    axes = (
        {"images": {2: "height", 3: "width"}, "output0": {1 if head.end2end else 2: "candidates"}} if dynamic else None
    )
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = torch.zeros(1, 3, *input_size(network))
        torch.onnx.export(
            exported, (example,), buffer, input_names=["images"], output_names=["output0"],
            opset_version=17, dynamic_axes=axes, dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    metadata = {
        "task": "detect",
        "batch": 1,
        "stride": int(network.stride.max()),
        "imgsz": list(input_size(network)),
        "names": network.names,
        "end2end": bool(head.end2end),
        "trained_on": network.args.get("trained_on", ""),
        "source_sha256": source_sha256,
    }
    onnx.helper.set_model_props(model, {name: str(value) for name, value in metadata.items()})
    with atomically(path) as partial:
        partial.write_bytes(model.SerializeToString())
