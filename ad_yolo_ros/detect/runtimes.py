"""The table of inference runtimes. A new one is a module with a `Session` class, and a row here."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any, Protocol

from numpy.typing import NDArray

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.model_file import ModelFile

RUNTIMES = {"openvino": "ad_yolo_ros.detect.on_openvino", "onnxruntime": "ad_yolo_ros.detect.on_onnxruntime"}
"""By the name of the package that each needs, in the order in which `auto` prefers them."""


class Session(Protocol):
    precision: str

    def __call__(self, image: Image) -> NDArray[Any]:
        """From a letterboxed BGR image to the network's first output."""


def choose_runtime(name: str) -> str:
    installed = [runtime for runtime in RUNTIMES if importlib.util.find_spec(runtime)]
    if name == "auto":
        return installed[0]
    if name not in RUNTIMES:
        raise UserError(f"unknown runtime '{name}'; choose auto, {' or '.join(RUNTIMES)}")
    if name not in installed:
        raise UserError(f"runtime '{name}' is not installed; install it, or choose {installed[0]}")
    return name


def open_session(runtime: str, model: ModelFile, threads: int) -> Session:
    session: Session = importlib.import_module(RUNTIMES[runtime]).Session(model, threads)
    return session
