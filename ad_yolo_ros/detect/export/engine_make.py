"""Builds an engine, checks it against its ONNX source, and only then caches it. A child of `engine_cache`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.children import exit_with_parent
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.machine import give_way
from ad_yolo_ros.core.sources import is_stream
from ad_yolo_ros.data.samples import sample_images
from ad_yolo_ros.detect.backends import tensorrt as on_tensorrt
from ad_yolo_ros.detect.engine_file import write_engine
from ad_yolo_ros.detect.export import parity
from ad_yolo_ros.detect.export.engine_cache import NOTHING_TO_CHECK, engine_path, is_whole
from ad_yolo_ros.detect.export.engine_graph import engine_graph, source_predictor
from ad_yolo_ros.detect.export.tensorrt_build import build_plan
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.model_file import ModelFile, read_model
from ad_yolo_ros.detect.predictor import Predictor

MOST_FRAMES = 24


def make_engine(settings: DetectorSettings, precision: str) -> None:
    model = read_model(settings.weights, settings)
    path = engine_path(model, precision)
    with filelock.FileLock(path.with_suffix(".lock")):
        if is_whole(path):  # another process has built it meanwhile
            return
        source, frames = source_predictor(model), _frames(model, settings)
        expected = parity.sightings(source, frames)
        parity.require_objects(expected, precision)
        graph, layout = engine_graph(source, precision)
        try:
            plan = build_plan(graph)
        except UserError as error:
            raise UserError(f"{error}; runtime:=onnxruntime runs them on the CPU") from None
        engine = replace(model, content=plan, layout=layout)
        figures = parity.compare(
            expected, parity.sightings(Predictor(on_tensorrt.Session(engine, 1)), frames), precision
        )
        if not figures.agrees:
            other = "precision:=fp32" if precision == "fp16" else "runtime:=onnxruntime"
            raise UserError(f"the {precision} engine differs from its ONNX source: {figures.text}; try {other}")
        write_engine(path, _header(engine, precision, figures.text), plan)


def _frames(model: ModelFile, settings: DetectorSettings) -> list[Image]:
    frames = sample_images(CHECK_FRAMES, MOST_FRAMES, max(model.size))
    if settings.check_data:
        frames += sample_images(Path(settings.check_data), MOST_FRAMES, max(model.size), settings.topic)
    elif settings.source_kind == "file" and not is_stream(settings.source):
        frames += sample_images(Path(settings.source), MOST_FRAMES, max(model.size), settings.topic)
    return frames


def _header(engine: ModelFile, precision: str, check: str) -> dict[str, Any]:
    return {
        "task": "detect",
        "imgsz": engine.size,
        "names": dict(enumerate(engine.names)),
        "end2end": engine.layout == "end2end",
        "layout": engine.layout,
        "resize": engine.resize,
        "nms_iou": engine.nms_iou,
        "precision": precision,
        "check": check,
        "trained_on": "simulator" if engine.knows_only_simulator else "",
        "made_on": engine.made_on,
        "source_sha256": engine.source_sha256 or engine.sha256,
        "plan_sha256": sha256(engine.content),
    }


if __name__ == "__main__":
    exit_with_parent()
    give_way(10)
    try:
        make_engine(DetectorSettings.model_validate_json(sys.argv[1]), sys.argv[2])
    except (UserError, OSError) as error:
        print(reason(error), file=sys.stderr)
        sys.exit(NOTHING_TO_CHECK if isinstance(error, parity.NothingToCheck) else 1)
