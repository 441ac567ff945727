"""The detector and its defence."""

from __future__ import annotations

import re
from typing import Any, Literal

from pydantic import field_validator

from ad_yolo_ros import registry
from ad_yolo_ros.config.base import setting
from ad_yolo_ros.config.scene import TargetSettings


def rows_and_columns(text: str) -> tuple[int, int]:
    """From WIDTHxHEIGHT."""
    found = re.fullmatch(r"(\d+)(?: ?[x×] ?(\d+))?", text.strip().lower())
    size = (int(found[2] or found[1]), int(found[1])) if found else (0, 0)
    if any(side % 32 or not 64 <= side <= 8192 for side in size):
        raise ValueError(f"'{text}' is not WIDTHxHEIGHT in multiples of 32, from 64 to 8192")
    return size


class DetectorSettings(TargetSettings):
    weights: str = setting(
        "ad-yolo-plus",
        "A shipped model; a .pt, .onnx or .engine file; a Hugging Face model's folder; or, to download, an Ultralytics "
        "name or hf:ORG/NAME. kgat if thermal.",
    )
    runtime: str = setting("auto", "auto, tensorrt, openvino, onnxruntime or torch.")
    precision: Literal["auto", "fp32", "fp16", "int8"] = setting(
        "auto", "auto, fp32, fp16 or int8. auto is int8 for INT8 weights, else fp16 on TensorRT and fp32 on a CPU."
    )
    class_names: str = setting("", "car,truck,… in order, for weights that do not name their classes.")
    layout: str = setting(
        "auto", "How to read the outputs of an ONNX file that does not say. docs/your-data.md lists the layouts."
    )
    input_size: str = setting("", "WIDTHxHEIGHT, for weights whose size is free. Less is faster. Empty: their own.")
    check_data: str = setting("", "Images, a video or a bag with the model's classes, to check a new engine on.")
    threshold: float = setting(0.25, "The lowest score that counts as a detection.", gt=0, lt=1)
    defence: str = setting(
        "none",
        "none; double-mask, which certifies the target's box; the input filters lgs, jedi and patchzero; or a plug-in. "
        "double-mask in a live run of the built-in simulator that names no weights.",
    )
    guard_ratio: float = setting(
        0.3, "double-mask: the patch to guard against, as a share of the target's box.", gt=0, le=0.7
    )
    defence_weights: str = setting("", "The defence's own network, as ONNX. Empty: the shipped one.")
    threads: int = setting(0, "CPU threads for each model; 0 shares the cores out.", ge=0, le=256)

    @field_validator("defence", "layout")
    @classmethod
    def _is_registered(cls, name: str, info: Any) -> str:
        if (info.field_name, name) != ("layout", "auto"):
            registry.BY_SETTING[info.field_name].path(name)
        return name

    @field_validator("input_size")
    @classmethod
    def _is_a_size(cls, text: str) -> str:
        return text and "{1}x{0}".format(*rows_and_columns(text))

    @property
    def size(self) -> tuple[int, int] | None:
        return rows_and_columns(self.input_size) if self.input_size else None
