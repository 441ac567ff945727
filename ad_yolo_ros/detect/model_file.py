"""What an ONNX detector says about itself."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnxruntime

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.detect.weights import onnx_file, weights_file

onnxruntime.set_default_logger_severity(4)


@dataclass(frozen=True)
class ModelFile:
    """`size` is rows, columns. `stride` is 0 unless the input size is free."""

    weights: str
    path: Path
    sha256: str
    source_sha256: str
    onnx: bytes = field(repr=False)
    half: bool
    size: tuple[int, int]
    stride: int
    names: tuple[str, ...]
    end_to_end: bool
    knows_only_simulator: bool

    def letterbox(self, shape: tuple[int, ...]) -> Letterbox:
        return Letterbox.fit((shape[0], shape[1]), self.size, self.stride)

    def class_index(self, label: str) -> int:
        folded = [name.casefold() for name in self.names]
        if label.casefold() not in folded:
            shown = ", ".join(self.names[:12]) + (f" and {len(self.names) - 12} more" if len(self.names) > 12 else "")
            raise UserError(f"weights '{self.weights}' have no class '{label}'; set target to one of: {shown}")
        return folded.index(label.casefold())


def read_model(weights: str) -> ModelFile:
    path = weights_file(weights)
    content = onnx_file(path).read_bytes()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise UserError(f"weights '{weights}' are not a valid ONNX model: {one_line(error, 160)}") from None
    metadata = session.get_modelmeta().custom_metadata_map
    inputs = session.get_inputs()
    shape = inputs[0].shape if len(inputs) == 1 else []
    if len(shape) != 4 or shape[1] != 3 or inputs[0].type not in ("tensor(float)", "tensor(float16)"):
        raise UserError(f"weights '{weights}' do not take one float image of 1×3×height×width, as a YOLO detector does")
    if isinstance(shape[0], int) and shape[0] != 1:
        raise UserError(f"weights '{weights}' take batches of {shape[0]}; export them with batch=1")
    if metadata.get("task", "detect") != "detect":
        raise UserError(f"weights '{weights}' are a {metadata['task']} model; a detector is needed")
    try:
        fixed = isinstance(shape[2], int) and isinstance(shape[3], int)
        rows, columns = shape[2:] if fixed else ast.literal_eval(metadata.get("imgsz", "[640, 640]"))
        return ModelFile(
            weights=weights,
            path=path,
            sha256=sha256(content if path.suffix.lower() == ".onnx" else path.read_bytes()),
            source_sha256=metadata.get("source_sha256", ""),
            onnx=content,
            half=inputs[0].type == "tensor(float16)",
            size=(int(rows), int(columns)),
            stride=0 if fixed else int(metadata.get("stride", 32)),
            names=_names(ast.literal_eval(metadata["names"])),
            end_to_end=metadata.get("end2end") == "True"
            or bool(ast.literal_eval(metadata.get("args", "{}")).get("nms")),
            knows_only_simulator=metadata.get("trained_on") == "simulator",
        )
    except (KeyError, ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
        raise UserError(
            f"weights '{weights}' lack readable class names or sizes; export them with Ultralytics or yolov5"
        ) from None


def _names(names: Any) -> tuple[str, ...]:
    return tuple(str(names[index]) for index in range(len(names)))
