"""Ultralytics' YOLOs and RT-DETR, and our own small YOLO, which is built from their parts."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import ultralytics
from torch import Tensor, nn
from ultralytics.nn import tasks
from ultralytics.nn.modules import Detect, RTDETRDecoder
from ultralytics.utils.downloads import attempt_download_asset

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.layouts import YoloV8, YoloV8Corners
from ad_yolo_ros.detect.preprocess import Resize
from ad_yolo_ros.detect.weights import ULTRALYTICS_NAME
from ad_yolo_ros.models.assignment import query_candidates, set_loss
from ad_yolo_ros.models.base import Candidates, DetectorModel, widened
from ad_yolo_ros.models.losses import Labels, Losses
from ad_yolo_ros.models.onnx_graph import Axes
from ad_yolo_ros.models.yolo_loss import criterion_of, yolo_loss

__all__ = ["UltralyticsRtDetr", "Yolo", "as_ultralytics", "attempt_download_asset", "from_ultralytics"]
OWN = {"scales": {"n": [0.33, 0.1875, 512]}, "reg_max": 8}
"""YOLOv8 at three quarters of the n model's width, with a narrower last stage and box head."""


def _described(variant: str, classes: int) -> dict[str, Any]:
    """Ultralytics evaluates parts of a description, so a checkpoint may only name one of theirs."""
    if not ULTRALYTICS_NAME.fullmatch(variant):
        raise UserError(f"Ultralytics has no model '{variant}'")
    described: dict[str, Any] = tasks.yaml_model_load(f"{variant.removesuffix('.pt').removesuffix('u')}.yaml")
    described.pop("yaml_file")
    return described | {"nc": classes}


class Yolo(DetectorModel):
    """With no `variant` in its config, it is our own."""

    nms_iou, sums_over_batch, paper_sgd = 0.7, True, (0.01, 0.937, 5e-4)

    def __init__(self, config: Mapping[str, Any], names: Sequence[str], network: Any = None) -> None:
        super().__init__(config, names)
        if network is None:
            described = _described(config.get("variant", "yolov8n"), len(names))
            network = tasks.DetectionModel(described if "variant" in config else described | OWN, verbose=False)
        self.network, self.stride = network, int(network.stride.max())
        self._criterion: Any = None
        if self.head.end2end:
            self.nms_iou = 0.0

    @property
    def head(self) -> Any:
        return self.network.model[-1]

    def table(self, images: Tensor) -> Tensor:
        return super().table(images) if self.head.end2end else self.run(images)[0]

    def predict(self, images: Tensor) -> Candidates:
        if self.head.end2end:  # short of its choice of the best, which leaves the others no gradient
            table = self.head._inference(self.run(images)[1]["one2one"])
            return Candidates(*YoloV8Corners(len(self.names)).decode([table], self.input_size))
        return Candidates(*YoloV8(len(self.names)).decode([self.table(images)], self.input_size))

    def loss(self, images: Tensor, labels: Sequence[Labels]) -> Losses:
        if self._criterion is None or self._criterion[0] != images.device:
            self._criterion = images.device, criterion_of(self.network)
        output = self.run(images)
        answering = "" if self.training else "one2one" if self.head.end2end else "one2many"
        return yolo_loss(
            output if self.training else output[1], self._criterion[1], labels, images.shape[2:], answering
        )

    def class_layers(self) -> list[Any]:
        return [branch[-1] for branch in (*(self.head.cv3 or ()), *(getattr(self.head, "one2one_cv3", None) or ()))]

    def widen(self, count: int) -> None:
        for layer in self.class_layers():
            widened(layer, len(self.names), count)
        self.head.no, self.head.nc, self._criterion = self.head.no + count, self.head.nc + count, None

    def lower(self, column: int, logits: float) -> None:
        for layer in self.class_layers():
            layer.bias.data[column] -= logits

    def param_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [([each for name, each in self.named_parameters() if ".dfl." not in name], 1.0)]

    def fuse(self) -> None:
        self.network.fuse(verbose=False)

    def graph(self, example: Tensor, axes: Axes | None) -> Any:
        self.head.dynamic, self.head.shape = bool(axes), None
        return super().graph(example, axes)


class UltralyticsRtDetr(DetectorModel):
    """It trains on every decoder layer and on the encoder's proposals, without the denoising queries."""

    input_size, stride, nms_iou, takes_windows, top_rate = (640, 640), 0, 0.0, False, 2e-4
    resize: Resize = "stretch"

    def __init__(self, config: Mapping[str, Any], names: Sequence[str], network: Any = None) -> None:
        super().__init__({"variant": "rtdetr-l", **config}, names)
        self.network = network or tasks.RTDETRDetectionModel(
            _described(self.config["variant"], len(names)), verbose=False
        )

    def predict(self, images: Tensor) -> Candidates:
        return Candidates(*query_candidates(*self._layers(images)[-1], images, len(self.names)))

    def loss(self, images: Tensor, labels: Sequence[Labels]) -> Losses:
        return set_loss(self._layers(images), images, labels, len(self.names))

    def widen(self, count: int) -> None:
        head = self.network.model[-1]
        for layer in (head.enc_score_head, *head.dec_score_head, head.denoising_class_embed):
            widened(layer, len(self.names), count)
        head.enc_score_head.bias.data[len(self.names) :] = -12  # or the new class would choose other queries
        head.nc += count

    def fuse(self) -> None:
        self.network.fuse(verbose=False)

    def _layers(self, images: Tensor) -> list[tuple[Tensor, Tensor]]:
        output = self.run(images)
        boxes, logits, proposed_boxes, proposed_logits, _ = output if self.training else output[1]
        return [(proposed_logits, proposed_boxes)] * self.training + list(zip(logits, boxes, strict=True))


def from_ultralytics(path: Path) -> DetectorModel:
    """Goes around `YOLO()`, which swaps a file named like a classic YOLOv5 model for another that it downloads."""
    network, _ = tasks.load_checkpoint(path.absolute())
    head, names = network.model[-1], list(network.names.values())
    if network.task != "detect" or not isinstance(head, Detect | RTDETRDecoder):
        raise UserError(
            f"weights '{path}' are a {network.task} model of type {type(network).__name__}; a detector is needed"
        )
    is_own = all(network.yaml.get(key) == value for key, value in OWN.items())
    model: DetectorModel
    if isinstance(head, RTDETRDecoder):
        model = UltralyticsRtDetr({"name": "rtdetr"}, names, network)
    else:
        model = Yolo({"name": "yolo"} | ({} if is_own else {"variant": "given"}), names, network)
    size = network.args.get("imgsz", 640)
    model.input_size = (size, size) if isinstance(size, int) else (size[0], size[-1])
    model.notes = {name: network.args[name] for name in ("trained_on", "made_on") if name in network.args}
    return model


def as_ultralytics(model: DetectorModel) -> dict[str, Any]:
    """Their checkpoint, which their tools read."""
    saved = copy.deepcopy(model.network).half().to(memory_format=torch.contiguous_format).requires_grad_(False)
    arguments = {"imgsz": list(model.input_size), **model.notes, "task": "detect"}
    saved.criterion, saved.args, saved.pt_path, saved.names = None, arguments, None, dict(enumerate(model.names))
    saved.nc = saved.yaml["nc"] = len(model.names)
    return {"model": saved, "train_args": arguments, "version": ultralytics.__version__}
