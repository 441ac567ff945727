"""`ad-yolo export`: weights as ONNX of a fixed size, as INT8, or as an engine built ahead of time."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.labelled import labelled_set
from ad_yolo_ros.data.samples import sample_images, spread
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.engine_file import split_engine
from ad_yolo_ros.detect.export.parity import MAX_MAP_LOSS
from ad_yolo_ros.detect.export.quantise import quantised
from ad_yolo_ros.detect.model_file import UNMEASURED_INT8, ModelFile, read_model
from ad_yolo_ros.detect.predictor import Predictor
from ad_yolo_ros.detect.runtimes import Plan, best_on_cpu, choose_runtime, prepare
from ad_yolo_ros.detect.weights import HUB
from ad_yolo_ros.metrics.average_precision import LOWEST_SCORE, Predictions

CALIBRATION_IMAGES, MAX_JUDGED_IMAGES = 200, 2000


def export(settings: Settings, data: Path | None, int8: bool) -> Iterator[str]:
    """Yields a line for each thing that it has made."""
    model, size = read_model(settings.weights, settings), settings.size
    onnx_path, engine_path = _outputs(model, settings.out, int8, size)
    if model.is_engine or (int8 and model.precision):
        raise UserError(f"weights '{model.weights}' are exported already; pass the ONNX or .pt that they came from")
    if int8 and data is None:
        raise UserError("--int8 needs --data: a labelled set, or images, a video or a bag like those it will see")
    only_an_engine = engine_path or not (onnx_path or model.path.suffix.lower() == ".pt")
    if only_an_engine and settings.runtime not in ("auto", "tensorrt"):
        raise UserError(f"runtime '{settings.runtime}' needs nothing built ahead; add --int8, or --out NAME.onnx")
    runtime = choose_runtime("tensorrt" if only_an_engine else settings.runtime)
    if settings.precision == "fp16" and runtime != "tensorrt":
        raise UserError(f"fp16 is a precision of TensorRT engines, and the runtime here is {runtime}")

    if onnx_path:
        yield from _write_onnx(model, onnx_path, data if int8 else None, bool(size))
        model = read_model(str(onnx_path))
    elif runtime != "tensorrt":
        yield f"The ONNX form of {model.weights} is in the cache. For a file of your own, add --out NAME.onnx."
    if runtime == "tensorrt":
        plan = prepare(model, settings.but(runtime=runtime, check_data=str(data or settings.check_data)))
        header, _ = split_engine(plan.model.path.read_bytes())
        yield f"Engine for {model.weights} ({plan.precision}): {header['check']}."
        if engine_path:
            engine_path.parent.mkdir(parents=True, exist_ok=True)
            with atomically(engine_path) as partial:
                shutil.copyfile(plan.model.path, partial)
        yield f"Engine: {engine_path or plan.model.path}"


def _outputs(model: ModelFile, out: str, int8: bool, size: tuple[int, int] | None) -> tuple[Path | None, Path | None]:
    """The ONNX file and the engine file to write. Neither may exist."""
    changes = "-int8" * int8 + (f"-{size[1]}x{size[0]}" if size else "")
    path = Path(out or f"{Path(model.weights.removeprefix(HUB)).stem}{changes}.onnx")
    paths: tuple[Path | None, Path | None]
    if path.suffix.lower() == ".engine":
        paths = path.with_suffix(".onnx") if changes else None, path
    else:
        paths = (path if path.suffix.lower() == ".onnx" else path / "model.onnx") if out or changes else None, None
    for taken in (each for each in paths if each and each.exists()):
        raise UserError(f"'{taken}' exists; name a new file with --out")
    return paths


def _write_onnx(model: ModelFile, path: Path, int8_data: Path | None, fixed: bool) -> Iterator[str]:
    made = edit.load(model.content)
    notes = {entry.key: entry.value for entry in made.metadata_props}
    notes |= {"names": str(dict(enumerate(model.names))), "source_sha256": model.source_sha256 or model.sha256}
    notes |= {"layout": model.layout, "resize": model.resize, "stride": str(model.stride or 32)}
    if fixed or int8_data:
        edit.fix_size(made, model.size)
        notes["imgsz"] = str(list(model.size))
    if int8_data:
        made, accuracy = _as_int8(
            made, replace(model, content=made.SerializeToString(), half=False, stride=0), int8_data
        )
        if accuracy:
            notes["map50"] = str(accuracy)
            yield "mAP50 on {images} held-out images: {fp32:.3f} in FP32, {int8:.3f} in INT8.".format(**accuracy)
        else:
            yield f"{UNMEASURED_INT8} For that, --data needs a labelled set with a val or test split."
    onnx.helper.set_model_props(made, notes)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as partial:
        partial.write_bytes(made.SerializeToString())
    yield f"Weights: {path}"


def _as_int8(graph: Any, model: ModelFile, data: Path) -> tuple[Any, dict[str, float] | None]:
    held_out = _held_out(data, model)
    images = sample_images(data, CALIBRATION_IMAGES, max(model.size))
    try:
        made = quantised(graph, images, model)
    except Exception as error:  # the errors of ONNX and ONNX Runtime share no base class
        raise UserError(f"weights '{model.weights}' cannot be quantised: {one_line(error, 200)}") from None
    if not held_out:
        return made, None
    before = _map50(model, held_out)
    after = _map50(replace(model, content=made.SerializeToString(), precision="int8"), held_out)
    if before <= MAX_MAP_LOSS:
        raise UserError(
            f"weights '{model.weights}' have an mAP50 of {before:.3f} on '{data}', too low to judge INT8 by"
        )
    if before - after > MAX_MAP_LOSS:
        raise UserError(
            f"INT8 is refused: on {len(held_out)} held-out images, mAP50 falls from {before:.3f} to {after:.3f}, "
            "by more than a point"
        )
    return made, {"images": len(held_out), "fp32": round(before, 4), "int8": round(after, 4)}


def _held_out(data: Path, model: ModelFile) -> list[Example]:
    """Images that calibration does not see, with the labels of the classes that the model has."""
    if not (labelled := labelled_set(data)):
        return []
    seen = {example.path for example in labelled.split("train")}
    others = labelled.split("val", required=False) or labelled.split("test", required=False)
    examples = [
        replace(example, objects=tuple(o for o in example.objects if any(map(o.is_a, model.names))))
        for example in spread([example for example in others if example.path not in seen], MAX_JUDGED_IMAGES)
    ]
    if examples and not any(example.objects for example in examples):
        raise UserError(f"the held-out images of '{data}' have no label of a class that '{model.weights}' know")
    return examples


def _map50(model: ModelFile, examples: list[Example]) -> float:
    predictor = Predictor(Plan(model, best_on_cpu(), "").open(cores()))
    return Predictions.over(examples, lambda image, _: predictor(image, LOWEST_SCORE)).map50()
