"""What a detector's ONNX or engine file says about itself."""

from __future__ import annotations

import ast
import functools
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import VEHICLE, VEHICLES, classes_named, is_among
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.engine_file import split_engine
from ad_yolo_ros.detect.identify import Reading, identify, layout_named, test_picture
from ad_yolo_ros.detect.image_input import ImageInput, adapt_input, image_input_of
from ad_yolo_ros.detect.layouts import Outputs, Pixels
from ad_yolo_ros.detect.preprocess import Letterbox, Resize
from ad_yolo_ros.detect.weights import onnx_file, weights_file

UNMEASURED_INT8 = "What these INT8 weights lose in mAP was not measured on labelled images."
UNCONFIRMED = "Their outputs are read as layout {}, but they found nothing in a picture of traffic to confirm that by."
_RESIZES: dict[str, Resize] = {name: name for name in get_args(Resize)}
_readings: dict[tuple[object, ...], Reading] = {}


@dataclass(frozen=True)
class ModelFile:
    """`content` is TensorRT's plan, or an ONNX graph that takes RGB planes from 0 to 1, whatever the file took.

    `size` is rows, columns; `stride` is 0 unless that is free.
    """

    weights: str
    path: Path
    sha256: str
    source_sha256: str
    content: bytes = field(repr=False)
    half: bool
    size: tuple[int, int]
    stride: int
    names: tuple[str, ...]
    layout: str
    """Empty for an engine that does not say."""
    knows_only_simulator: bool
    precision: str = ""
    """Empty unless the file fixes it, as INT8 weights and engines do."""
    nms_iou: float = 0.0
    resize: Resize = "letterbox"
    asked_layout: str = "auto"
    caution: str = ""
    made_on: str = field(default="", repr=False)
    """Fingerprints of some of its training pictures."""

    @property
    def is_engine(self) -> bool:
        return self.path.suffix.lower() == ".engine"

    def letterbox(self, shape: tuple[int, ...]) -> Letterbox:
        return Letterbox.fit((shape[0], shape[1]), self.size, self.stride, self.resize)

    def check_target(self, target: str) -> None:
        """Each class that it names must be there. For `vehicle`, any one kind will do."""
        if target.casefold() in map(str.casefold, self.names):
            return
        wanted = classes_named(target)
        for label in [VEHICLE, *(each for each in wanted if each not in VEHICLES)] if VEHICLE in wanted else wanted:
            if not any(is_among(name, label) for name in self.names):
                shown = ", ".join(self.names[:12]) + f" and {len(self.names) - 12} more" * (len(self.names) > 12)
                raise UserError(f"weights '{self.weights}' have no class '{label}'; set target to one of: {shown}")


def read_model(weights: str, settings: DetectorSettings | None = None) -> ModelFile:
    """`class_names` and `layout` serve a file that has none of its own."""
    path, settings = weights_file(weights), settings or DetectorSettings()
    listed = settings.class_names.strip("[] ,;")
    given = tuple(name.strip(" '\"") for name in re.split("[,;]", listed)) if listed else ()
    try:
        model = (_read_engine if path.suffix.lower() == ".engine" else _read_onnx)(weights, path, given, settings)
    except (KeyError, ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
        raise UserError(
            f"weights '{weights}' have unreadable class names or sizes; export them with Ultralytics or yolov5"
        ) from None
    if settings.size and not model.stride and settings.size != model.size:
        raise UserError(f"weights '{weights}' have a fixed input size; leave input_size out, or pass their .pt file")
    return replace(model, size=settings.size or model.size)


def checkpoint_of(model: ModelFile) -> Path | None:
    """The checkpoint that an ONNX file came from is the same network, free of its fixed shape."""
    path = model.path.with_suffix(".pt")
    same = path.is_file() and sha256(path.read_bytes()) in (model.sha256, model.source_sha256)
    return path if same and not model.precision else None


def _read_engine(weights: str, path: Path, class_names: tuple[str, ...], settings: DetectorSettings) -> ModelFile:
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
        names=_names(weights, header.get("names", ()), class_names),
        layout=str(header.get("layout", "end2end" if "plan_sha256" in header else "")),
        resize=header.get("resize", "letterbox"),
        asked_layout=settings.layout,
        knows_only_simulator=header.get("trained_on") == "simulator",
        precision=str(header.get("precision") or stated or "unknown"),
        nms_iou=float(header.get("nms_iou", 0)),
        made_on=str(header.get("made_on", "")),
    )


def _read_onnx(weights: str, path: Path, class_names: tuple[str, ...], settings: DetectorSettings) -> ModelFile:
    file = onnx_file(path)
    content = file.read_bytes()
    try:
        parsed = onnx.load_from_string(content)
    except DecodeError:
        parsed = onnx.ModelProto()
    if not parsed.graph.node:
        raise UserError(
            f"weights '{weights}' are not a valid ONNX model: the file is empty, cut off or of another kind"
        )
    if any(map(onnx.external_data_helper.uses_external_data, parsed.graph.initializer)):
        try:
            onnx.load_external_data_for_model(parsed, str(file.parent))
        except (onnx.checker.ValidationError, OSError, ValueError) as error:
            raise UserError(f"weights '{weights}' need their data file beside them: {one_line(error, 160)}") from None
        content = parsed.SerializeToString()
    metadata = {entry.key: entry.value for entry in parsed.metadata_props}
    _require_detector(weights, metadata)
    takes = image_input_of(weights, parsed)
    names = _names(weights, ast.literal_eval(metadata.get("names", "[]")), class_names)
    digest = sha256(content if file == path else path.read_bytes())
    stated = tuple(map(int, ast.literal_eval(metadata.get("imgsz", "[]"))))
    name, caution = metadata.get("layout") or _of_an_earlier_export(metadata), ""
    if not name:
        key = digest, len(names), settings.layout
        if key not in _readings:
            _readings[key] = _read_layout(weights, content, takes, stated, len(names), settings.layout)
        name, confirmed = _readings[key]
        caution = "" if confirmed or "names" in metadata else UNCONFIRMED.format(name)
    layout = layout_named(name, len(names))
    if adapt_input(parsed, takes, Pixels() if "layout" in metadata else layout.pixels):
        content = parsed.SerializeToString()
    int8 = any(node.op_type == "DequantizeLinear" for node in parsed.graph.node)
    rows, columns = takes.size or stated or layout.size
    return ModelFile(
        weights=weights,
        path=path,
        sha256=digest,
        source_sha256=metadata.get("source_sha256", ""),
        content=content,
        half=edit.image_input(parsed.graph).type.tensor_type.elem_type == edit.HALF,
        size=(rows, columns),
        stride=0 if takes.size else int(metadata.get("stride", layout.stride)),
        names=names,
        layout=name,
        knows_only_simulator=metadata.get("trained_on") == "simulator",
        precision="int8" if int8 else "",
        nms_iou=float(metadata.get("nms_iou", layout.nms_iou)),
        resize=_RESIZES[metadata.get("resize", layout.resize)],
        caution=f"{caution} {UNMEASURED_INT8 * (int8 and 'map50' not in metadata)}".strip(),
        made_on=metadata.get("made_on", ""),
    )


def _of_an_earlier_export(metadata: dict[str, str]) -> str:
    """Ours that do not name their layout have one of two."""
    return "" if "trained_on" not in metadata else "end2end" if metadata.get("end2end") == "True" else "yolov8"


def _read_layout(
    weights: str, content: bytes, takes: ImageInput, stated: tuple[int, ...], classes: int, named: str
) -> Reading:
    from ad_yolo_ros.detect.backends.onnxruntime import open_graph

    size = takes.size or ((stated[0], stated[1]) if stated else (320, 320))

    @functools.cache
    def run(pixels: Pixels) -> Outputs:
        return [np.asarray(each, np.float32) for each in session.run(None, takes.feed(test_picture(size), pixels))]

    try:
        session = open_graph(content, threads=1, optimised=False)
        run(Pixels())
    except Exception as error:  # the runtime's errors share no base class
        raise UserError(f"weights '{weights}' do not run: {one_line(error, 500)}") from None
    try:
        return identify(lambda layout: (run(layout.pixels), size), classes, named)
    except UserError as error:
        raise UserError(f"weights '{weights}' cannot be read: {error}") from None


def _require_detector(weights: str, metadata: dict[str, Any]) -> None:
    if metadata.get("task", "detect") != "detect":
        raise UserError(f"weights '{weights}' are a {metadata['task']} model; a detector is needed")


def _names(weights: str, names: Any, given: tuple[str, ...]) -> tuple[str, ...]:
    """From a list, or a mapping whose keys are numbers or, in JSON, their text."""
    numbered = {int(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
    if not (numbered or given):
        raise UserError(f"weights '{weights}' do not name their classes; list them in order, as class_names:=car,truck")
    return tuple(str(numbered[index]) for index in range(len(numbered))) or given
