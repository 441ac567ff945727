"""Detection networks: made new, read from `.pt`, and written as `.pt` and ONNX."""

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
from ad_yolo_ros.detect.graph import halve_weights
from ad_yolo_ros.detect.weights import ULTRALYTICS_NAME, pickle_start
from ad_yolo_ros.learn import backbone, vision
from ad_yolo_ros.learn.yolo_judge import YoloJudge

Network = Any
"""Ultralytics' `DetectionModel`, a `BackboneYolo` or a `VisionNetwork`. `args` has `imgsz`, `trained_on`, `made_on`."""

OWN_MODEL = "yolo"
NEW_INPUT = (288, 384)


def is_yolo(network: Network) -> bool:
    return not isinstance(network, vision.VisionNetwork)


def judge_of(network: Network, quick: bool = False) -> Any:
    """A torch module that is a `Judge`."""
    return YoloJudge(network, quick) if is_yolo(network) else network


def new_network(names: list[str], model: str = OWN_MODEL) -> Network:
    """Our own model is YOLOv8 at three quarters of the n model's width, with a narrower last stage and box head."""
    if model in vision.MODELS:
        return vision.new_vision_network(model, names)
    if model != OWN_MODEL and not ULTRALYTICS_NAME.fullmatch(f"{model}.pt"):
        raise UserError(f"unknown model '{model}'; choose {OWN_MODEL}, {', '.join(vision.MODELS)}, or such as yolov8x")
    layout = tasks.yaml_model_load("yolov8n.yaml" if model == OWN_MODEL else f"{model.removesuffix('u')}.yaml")
    layout.pop("yaml_file")
    if model == OWN_MODEL:
        layout |= {"scales": {"n": [0.33, 0.1875, 512]}, "reg_max": 8}
    network = tasks.DetectionModel(layout | {"nc": len(names)}, verbose=False)
    network.names, network.args = dict(enumerate(names)), {"imgsz": list(NEW_INPUT)}
    return network


def with_classes(network: Network, names: list[str]) -> Network:
    """A copy that also has these classes. What it knew of its own classes is kept."""
    known = list(network.names.values())
    names = known + [name for name in names if name.casefold() not in {k.casefold() for k in known}]
    wider = copy.deepcopy(network)
    if not is_yolo(network):
        if names != known:
            raise UserError(f"a trained {network.kind} cannot gain the class '{names[len(known)]}'; only a YOLO can")
        return wider
    head = wider.model[-1]
    for branches in (head.cv3, getattr(head, "one2one_cv3", None)):
        for branch in branches or ():
            old = branch[-1]
            branch[-1] = torch.nn.Conv2d(old.in_channels, len(names), 1)
            with torch.no_grad():
                branch[-1].bias.fill_(-7.0)
                branch[-1].weight[: len(known)], branch[-1].bias[: len(known)] = old.weight, old.bias
    head.no += len(names) - len(known)
    head.nc = len(names)
    if isinstance(wider, tasks.DetectionModel):
        wider.nc = wider.yaml["nc"] = len(names)
    wider.names = dict(enumerate(names))
    return wider


def read_network(path: Path) -> Network:
    """Goes around `YOLO()`, which swaps a file named like a classic YOLOv5 model for another that it downloads."""
    try:
        if any(mark.encode() in pickle_start(path) for mark in (vision.MARK, backbone.MARK)):
            return _from_tensors(torch.load(path, map_location="cpu", weights_only=True))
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
    """At half precision. A network of Ultralytics' is in their format."""
    content = _as_ultralytics(network) if isinstance(network, tasks.DetectionModel) else _as_tensors(network)
    with atomically(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def _as_tensors(network: Network) -> dict[str, Any]:
    """Tensors and text alone. A variance keeps its digits, since a small one would round to nothing."""
    state = {
        name: value.half() if value.is_floating_point() and "running_var" not in name else value
        for name, value in network.state_dict().items()
    }
    mark = backbone.MARK if is_yolo(network) else vision.MARK
    return {
        mark: network.kind,
        "format": 1,
        "names": list(network.names.values()),
        "args": network.args,
        "state": state,
    }


def _from_tensors(saved: dict[str, Any]) -> Network:
    if backbone.MARK in saved:
        network: Network = backbone.BackboneYolo(saved[backbone.MARK], saved["names"], NEW_INPUT)
    else:
        network = vision.new_vision_network(saved[vision.MARK], saved["names"])
    network.load_state_dict(saved["state"])
    network.args = saved["args"]
    return network.eval()


def _as_ultralytics(network: Network) -> dict[str, Any]:
    saved = copy.deepcopy(network).half().to(memory_format=torch.contiguous_format).requires_grad_(False)
    kept = [name for name in ("imgsz", "trained_on", "made_on") if name in network.args]
    arguments = {name: network.args[name] for name in kept} | {"task": "detect"}
    saved.criterion, saved.args, saved.pt_path = None, arguments, None
    return {"model": saved, "train_args": arguments, "version": ultralytics.__version__}


def write_onnx(network: Network, path: Path, dynamic: bool, source_sha256: str) -> None:
    """With Ultralytics' metadata, so that their tools read it too. A dynamic YOLO takes any multiple of the stride."""
    exported = copy.deepcopy(network).float().eval().fuse(verbose=False)
    axes = None
    if is_yolo(network):
        head = exported.model[-1]
        head.export, head.format, head.dynamic, head.shape = True, "onnx", dynamic, None
        own: dict[str, Any] = {"stride": int(network.stride.max()), "end2end": bool(head.end2end)}
        if dynamic:
            axes = {"images": {2: "height", 3: "width"}, "output0": {1 if head.end2end else 2: "candidates"}}
    else:
        own = {"nms_iou": network.nms_iou}
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        example = torch.rand(1, 3, *input_size(network), generator=torch.Generator().manual_seed(0))
        torch.onnx.export(
            exported, (example,), buffer, input_names=["images"], output_names=["output0"],
            opset_version=17, dynamic_axes=axes, dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    if isinstance(network, backbone.BackboneYolo):
        own["nms_iou"] = backbone.NMS_IOU
        halve_weights(model.graph)
    metadata = {
        "task": "detect",
        "batch": 1,
        "imgsz": list(input_size(network)),
        "names": network.names,
        **own,
        "trained_on": network.args.get("trained_on", ""),
        "made_on": network.args.get("made_on", ""),
        "source_sha256": source_sha256,
    }
    onnx.helper.set_model_props(model, {name: str(value) for name, value in metadata.items()})
    with atomically(path) as partial:
        partial.write_bytes(model.SerializeToString())
