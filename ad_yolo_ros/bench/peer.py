"""Ultralytics as its users run it: the benchmark's peer, and the weights that it is given."""

from __future__ import annotations

import contextlib
import io
import warnings
from pathlib import Path
from typing import Any

import torch
from ultralytics import YOLO

from ad_yolo_ros.bench.widen import as_yolov8n
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.models.checkpoint import read_checkpoint
from ad_yolo_ros.models.ultralytics import as_ultralytics


def write_weights(source: Path, widen: bool, size: tuple[int, int], path: Path) -> str:
    """Returns the path, or nothing for a network that Ultralytics cannot load."""
    model = as_yolov8n(read_checkpoint(source)) if widen else read_checkpoint(source)
    if model.config["name"] != "yolo":
        return ""
    model.input_size = size
    torch.save(as_ultralytics(model), path)
    return str(path)


def own_openvino_export(weights: Path, size: tuple[int, int]) -> str:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return str(YOLO(weights).export(format="openvino", imgsz=list(size)))


class PeerPredictor:
    def __init__(self, weights: str, size: tuple[int, int], threads: int, on_gpu: bool) -> None:
        self._model = YOLO(weights, task="detect")
        self._options = {"imgsz": list(size), "verbose": False, "device": None if on_gpu else "cpu"}
        self._threads = threads

    def __call__(self, image: Image) -> list[dict[str, Any]]:
        result = self._model.predict(image, **self._options)[0]
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)  # the first predict leaves a core unused, and ours would not
        return [
            {"box": row[:4], "label": result.names[int(row[5])], "score": row[4]} for row in result.boxes.data.tolist()
        ]
