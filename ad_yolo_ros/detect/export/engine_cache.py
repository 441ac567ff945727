"""Finds the engine for these weights on this machine, and has it built if there is none."""

from __future__ import annotations

import json
import platform
from dataclasses import asdict
from pathlib import Path

import tensorrt as trt

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.children import run_helper
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import cache_folder, sha256
from ad_yolo_ros.core.sources import without_password
from ad_yolo_ros.detect.backends.cuda import first_gpu
from ad_yolo_ros.detect.engine_file import split_engine
from ad_yolo_ros.detect.export.parity import NothingToCheck
from ad_yolo_ros.detect.model_file import ModelFile

BUILDER = "ad_yolo_ros.detect.export.engine_make"
RECIPE = ("../graph", "../layouts", "engine_graph", "tensorrt_build", "engine_make", "parity")
"""The modules that decide what an engine holds and whether it passes. Their text is in the key."""
NOTHING_TO_CHECK = 3


def engine_path(model: ModelFile, precision: str) -> Path:
    """Named by everything that the engine depends on, so that a stale one is never found."""
    key = {
        "onnx": sha256(model.content),
        "size": model.size,
        "classes": model.names,
        "layout": model.layout,
        "precision": precision,
        "tensorrt": trt.__version__,
        "gpu": asdict(first_gpu()),
        "platform": (platform.system(), platform.machine()),
        "recipe": [sha256((Path(__file__).parent / f"{name}.py").read_bytes()) for name in RECIPE],
    }
    return cache_folder("engines") / f"{sha256(json.dumps(key).encode())}.engine"


def is_whole(path: Path) -> bool:
    header, plan = split_engine(path.read_bytes() if path.is_file() else b"")
    return header.get("plan_sha256") == sha256(plan)


def cached_engine(model: ModelFile, precision: str, settings: DetectorSettings) -> Path:
    """The build has a process of its own, so it holds up no thread here, and its memory goes with it."""
    path = engine_path(model, precision)
    if not is_whole(path):
        print(f"No TensorRT engine is cached for {model.weights} ({precision}); a build takes minutes.", flush=True)
        job = (
            DetectorSettings.of(settings)
            .but(weights=model.weights, source=without_password(settings.source))
            .model_dump_json()
        )
        status, cause = run_helper(BUILDER, job, precision)
        if status:
            fault = NothingToCheck if status == NOTHING_TO_CHECK else UserError
            raise fault(f"weights '{model.weights}' get no TensorRT engine: {cause}")
        if not is_whole(path):
            raise UserError(f"weights '{model.weights}' changed while their engine was built; try again")
    return path
