"""The frames and weights that the nodes are timed on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ad_yolo_ros.config.settings import Settings, parse
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import shipped
from ad_yolo_ros.data.samples import sample_images
from ad_yolo_ros.detect.export.command import export
from ad_yolo_ros.detect.model_file import checkpoint_of, read_model
from ad_yolo_ros.detect.runtimes import obstacle
from ad_yolo_ros.detect.weights import weights_file
from ad_yolo_ros.training.record import record

FRAME_SIZE = (640, 480)
DISTINCT_FRAMES = 144
"""With fewer, one box of a rare class is worth more than the point of mAP that INT8 may lose."""
SEED = 700
"""Clear of the seeds that the shipped models were trained on."""


@dataclass(frozen=True)
class Materials:
    """An empty name is a form of the weights that cannot be had here."""

    model: str
    data: Path
    frames: Path
    frame_count: int
    onnx: str
    int8: str
    checkpoint: str
    openvino: str


def materials(settings: Settings, data: Path | None, size: tuple[int, int], folder: Path) -> Materials:
    """With no weights given: `yolo-sim` widened to YOLOv8n, or without the training extra, `baseline`."""
    given = settings.weights or "baseline"
    if weights_file(given).suffix.lower() == ".engine":
        raise UserError("bench builds its own engines; pass the ONNX or .pt file")
    checkpoint = openvino = int8 = ""
    if not obstacle("torch") and Path(given).suffix.lower() != ".onnx":
        from ad_yolo_ros.bench import peer

        own = checkpoint_of(read_model(given)) if settings.weights else shipped("models") / "yolo-sim/model.pt"
        checkpoint = peer.write_weights(own, not settings.weights, size, folder / "model.pt") if own else ""
        if checkpoint and settings.runtime == "openvino":
            openvino = peer.own_openvino_export(Path(checkpoint), size)
    if data is None:
        worlds = [parse({"scenario": each, "seed": SEED, "out": str(folder / "data")}) for each in SCENARIOS]
        data = record(worlds, rounds=12, frames=12) / "images"
    images = [cv2.resize(image, FRAME_SIZE) for image in sample_images(data, DISTINCT_FRAMES, 4 * FRAME_SIZE[0])]
    np.save(folder / "frames.npy", np.stack(images))
    source, model = parse({"weights": checkpoint or given, "runtime": "onnxruntime"}), read_model(checkpoint or given)
    source, onnx = source.but(input_size=f"{size[1]}x{size[0]}" if model.stride else ""), str(folder / "fp32.onnx")
    list(export(source.but(out=onnx), None, False))
    if settings.runtime != "torch" and not model.precision:
        int8 = str(folder / "int8.onnx")
        list(export(source.but(out=int8), data, True))
    name = "yolo-sim, widened to YOLOv8n" if checkpoint and not settings.weights else given
    return Materials(name, data, folder / "frames.npy", len(images), onnx, int8, checkpoint, openvino)
