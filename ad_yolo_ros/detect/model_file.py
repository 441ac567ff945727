"""What a detector's ONNX or engine file says about itself."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ad_yolo_ros.core.boxes import VEHICLE, VEHICLES, classes_named, is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.detect.engine_file import split_engine
from ad_yolo_ros.detect.graph import FLOAT, HALF
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.detect.weights import onnx_file, weights_file

UNMEASURED_INT8 = "What these INT8 weights lose in mAP was not measured on labelled images."


@dataclass(frozen=True)
class ModelFile:
    """`content` is the ONNX graph or TensorRT's plan. `size` is rows, columns; `stride` is 0 unless that is free."""

    weights: str
    path: Path
    sha256: str
    source_sha256: str
    content: bytes = field(repr=False)
    half: bool
    size: tuple[int, int]
    stride: int
    names: tuple[str, ...]
    end_to_end: bool
    knows_only_simulator: bool
    precision: str = ""
    """Empty unless the file fixes it, as INT8 weights and engines do."""
    nms_iou: float = 0.0
    """For our engines, whose rows look end-to-end but still need NMS, and for families with a value of their own."""
    caution: str = ""
    made_on: str = field(default="", repr=False)
    """Fingerprints of some of its training pictures."""

    @property
    def is_engine(self) -> bool:
        return self.path.suffix.lower() == ".engine"

    def letterbox(self, shape: tuple[int, ...]) -> Letterbox:
        return Letterbox.fit((shape[0], shape[1]), self.size, self.stride)

    def check_target(self, target: str) -> None:
        """Each class that it names must be there. For `vehicle`, any one kind will do."""
        if target.casefold() in map(str.casefold, self.names):
            return
        wanted = classes_named(target)
        for label in [VEHICLE, *(each for each in wanted if each not in VEHICLES)] if VEHICLE in wanted else wanted:
            if not any(is_among(name, label) for name in self.names):
                shown = ", ".join(self.names[:12]) + f" and {len(self.names) - 12} more" * (len(self.names) > 12)
                raise UserError(f"weights '{self.weights}' have no class '{label}'; set target to one of: {shown}")


def read_model(weights: str, class_names: str = "") -> ModelFile:
    """`class_names`, with commas between them, serve a file that has none of its own."""
    path = weights_file(weights)
    given = tuple(name.strip(" '\"") for name in re.split("[,;]", class_names.strip("[] ,;"))) if class_names else ()
    try:
        model = (_read_engine if path.suffix.lower() == ".engine" else _read_onnx)(weights, path, given)
    except (KeyError, ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
        raise UserError(
            f"weights '{weights}' have unreadable class names or sizes; export them with Ultralytics or yolov5"
        ) from None
    if not model.names:
        raise UserError(f"weights '{weights}' do not name their classes; list them in order, as class_names:=car,truck")
    return model


def checkpoint_of(model: ModelFile) -> Path | None:
    """The checkpoint that an ONNX file came from is the same network, free of its fixed shape."""
    path = model.path.with_suffix(".pt")
    same = path.is_file() and sha256(path.read_bytes()) in (model.sha256, model.source_sha256)
    return path if same and not model.precision else None


def checkpoint_for_attack(model: ModelFile) -> Path:
    if path := checkpoint_of(model):
        return path
    raise UserError(
        f"this attack needs the training loss of '{model.weights}'; pass the .pt file, or keep it beside them"
    )


def _read_engine(weights: str, path: Path, class_names: tuple[str, ...]) -> ModelFile:
    content = path.read_bytes()
    header, plan = split_engine(content)
    _require_detector(weights, header)
    options = header.get("args", {})
    bits = 8 if options.get("int8") else 16 if options.get("half") else options.get("quantize") or 32
    stated = {8: "int8", 16: "fp16", 32: "fp32"}.get(bits) if options else None
    rows, columns = header.get("imgsz", (0, 0))
    return ModelFile(
        weights=weights,
        path=path,
        sha256=sha256(content),
        source_sha256=str(header.get("source_sha256", "")),
        content=plan,
        half=False,
        size=(int(rows), int(columns)),
        stride=0,
        names=_names(header.get("names", ())) or class_names,
        end_to_end=bool(header.get("end2end") or options.get("nms")),
        knows_only_simulator=header.get("trained_on") == "simulator",
        precision=str(header.get("precision") or stated or "unknown"),
        nms_iou=float(header.get("nms_iou", 0)),
        made_on=str(header.get("made_on", "")),
    )


def _read_onnx(weights: str, path: Path, class_names: tuple[str, ...]) -> ModelFile:
    content = onnx_file(path).read_bytes()
    try:
        parsed = onnx.load_from_string(content)
        if any(map(onnx.external_data_helper.uses_external_data, parsed.graph.initializer)):
            raise UserError(f"weights '{weights}' keep their numbers in another file; export them as one")
    except DecodeError:
        parsed = onnx.ModelProto()
    if not parsed.graph.node:
        raise UserError(
            f"weights '{weights}' are not a valid ONNX model: the file is empty, cut off or of another kind"
        )
    metadata = {entry.key: entry.value for entry in parsed.metadata_props}
    constants = {tensor.name for tensor in parsed.graph.initializer}
    inputs = [value.type.tensor_type for value in parsed.graph.input if value.name not in constants]
    shape = [size.dim_value for size in inputs[0].shape.dim] if len(inputs) == 1 else []
    if len(shape) != 4 or shape[1] != 3 or inputs[0].elem_type not in (FLOAT, HALF):
        raise UserError(f"weights '{weights}' do not take one float image of 1×3×height×width, as a YOLO detector does")
    if shape[0] > 1:
        raise UserError(f"weights '{weights}' take batches of {shape[0]}; export them with batch=1")
    _require_detector(weights, metadata)
    fixed = min(shape[2:]) > 0
    rows, columns = shape[2:] if fixed else ast.literal_eval(metadata.get("imgsz", "[640, 640]"))
    int8 = any(node.op_type == "DequantizeLinear" for node in parsed.graph.node)
    return ModelFile(
        weights=weights,
        path=path,
        sha256=sha256(content if path.suffix.lower() == ".onnx" else path.read_bytes()),
        source_sha256=metadata.get("source_sha256", ""),
        content=content,
        half=inputs[0].elem_type == HALF,
        size=(int(rows), int(columns)),
        stride=0 if fixed else int(metadata.get("stride", 32)),
        names=_names(ast.literal_eval(metadata.get("names", "[]"))) or class_names,
        end_to_end=metadata.get("end2end") == "True" or bool(ast.literal_eval(metadata.get("args", "{}")).get("nms")),
        knows_only_simulator=metadata.get("trained_on") == "simulator",
        precision="int8" if int8 else "",
        nms_iou=float(metadata.get("nms_iou", 0)),
        caution=UNMEASURED_INT8 if int8 and "map50" not in metadata else "",
        made_on=metadata.get("made_on", ""),
    )


def _require_detector(weights: str, metadata: dict[str, Any]) -> None:
    if metadata.get("task", "detect") != "detect":
        raise UserError(f"weights '{weights}' are a {metadata['task']} model; a detector is needed")


def _names(names: Any) -> tuple[str, ...]:
    """From a list, or a mapping whose keys are numbers or, in JSON, their text."""
    numbered = {int(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    return tuple(str(numbered[index]) for index in range(len(numbered)))
