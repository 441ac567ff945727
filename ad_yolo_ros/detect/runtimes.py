"""Which runtime and precision run a model here. A new runtime is a module in `backends` with a `Session`."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from dataclasses import dataclass, replace

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.detect.export.parity import NothingToCheck
from ad_yolo_ros.detect.model_file import ModelFile, read_model
from ad_yolo_ros.detect.predictor import Session

ON_CPU = ("openvino", "onnxruntime")
RUNTIMES = ("tensorrt", *ON_CPU, "torch")
"""In the order in which `auto` prefers them. It never gets to torch, which would add a gigabyte to each node."""
_NEEDS = {
    "tensorrt": {
        "tensorrt": "pip install tensorrt (JetPack has it; see docs/gpu.md)",
        "cuda.bindings": "pip install '.[tensorrt]' in the checkout",
    },
    "openvino": {"openvino": "pip install 'openvino-telemetry>=2026.5' openvino, with Python 3.11 or later"},
    "onnxruntime": {"onnxruntime": "pip install onnxruntime"},
    "torch": dict.fromkeys(("torch", "ultralytics", "onnx2torch"), "pip install '.[train]' in the checkout"),
}
UNVERIFIED_ENGINE = "The engine is unverified: it was supplied as a file, so it was not checked against its source."


@dataclass(frozen=True)
class Plan:
    """`model` is what the runtime loads: for TensorRT, the engine."""

    model: ModelFile
    runtime: str
    precision: str
    caution: str = ""

    def open(self, threads: int) -> Session:
        session: Session = importlib.import_module(f"ad_yolo_ros.detect.backends.{self.runtime}").Session(
            self.model, threads
        )
        return session


def installed(module: str) -> bool:
    parent = module.rpartition(".")[0]
    return (not parent or installed(parent)) and importlib.util.find_spec(module) is not None


@functools.cache
def obstacle(runtime: str) -> str:
    """Why it cannot run on this machine, and what to do; empty if it can."""
    for module, remedy in _NEEDS[runtime].items():
        if not installed(module):
            return f"{module} is not installed; {remedy}"
    if runtime != "tensorrt":
        return ""
    try:
        # First, because without a device TensorRT fails with a TypeError that explains nothing.
        from ad_yolo_ros.detect.backends.cuda import first_gpu

        first_gpu()
        version = importlib.import_module("tensorrt").__version__
    except UserError as error:
        return f"{error}; it needs an NVIDIA GPU, and a driver as new as the CUDA of cuda-python"
    except (ImportError, OSError) as error:
        return f"its libraries do not load ({one_line(error, 160)}); install TensorRT again"
    return "" if version.split(".")[0] in ("10", "11") else f"this is TensorRT {version}; install 10 or 11"


def best_on_cpu() -> str:
    return next(runtime for runtime in ON_CPU if not obstacle(runtime))


def choose_runtime(name: str) -> str:
    if name == "auto":
        return next(runtime for runtime in RUNTIMES if not obstacle(runtime))
    if name not in RUNTIMES:
        raise UserError(f"unknown runtime '{name}'; choose auto, {', '.join(RUNTIMES)}")
    if cause := obstacle(name):
        raise UserError(f"runtime '{name}' cannot run: {cause}")
    return name


def prepare(model: ModelFile, settings: DetectorSettings) -> Plan:
    """Builds the engine, where one is needed and not cached."""
    runtime = choose_runtime(settings.runtime)
    if model.is_engine:
        if settings.runtime not in ("auto", "tensorrt") or obstacle("tensorrt"):
            cause = obstacle("tensorrt") or f"runtime is set to {runtime}"
            raise UserError(f"weights '{model.weights}' are a TensorRT engine, but {cause}")
        return _plan(model, runtime, settings, UNVERIFIED_ENGINE)
    if runtime != "tensorrt":
        return _plan(model, runtime, settings, model.caution)
    plan = _plan(model, runtime, settings, model.caution)
    from ad_yolo_ros.detect.export.engine_cache import cached_engine

    try:
        path = cached_engine(model, plan.precision, settings)
    except NothingToCheck as error:
        if settings.runtime != "auto":
            raise
        return _plan(model, best_on_cpu(), settings, f"{model.caution} The GPU was not used: {error}.".strip())
    engine = replace(read_model(str(path)), weights=model.weights, sha256=model.sha256)
    return replace(plan, model=replace(engine, source_sha256=model.source_sha256))


def _plan(model: ModelFile, runtime: str, settings: DetectorSettings, caution: str) -> Plan:
    if model.precision:
        choices = [model.precision]
    elif runtime == "tensorrt":
        choices = ["fp16", "fp32"]
    else:
        choices = ["fp16" if model.half and runtime == "onnxruntime" else "fp32"]
    if model.precision == "int8" and runtime == "torch":
        raise UserError(f"weights '{model.weights}' are INT8, which torch does not run; choose another runtime")
    if settings.precision not in ("auto", *choices):
        way = "; ad-yolo export --int8 makes INT8 weights" if settings.precision == "int8" else ""
        raise UserError(
            f"the precision of weights '{model.weights}' on {runtime} is {' or '.join(choices)}, "
            f"not {settings.precision}{way}"
        )
    return Plan(model, runtime, choices[0] if settings.precision == "auto" else settings.precision, caution)
