"""The one interface to a detector with gradients. All that trains, attacks or exports one goes through it."""

from __future__ import annotations

import contextlib
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torchvision.ops import box_convert

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.preprocess import Letterbox, Resize
from ad_yolo_ros.models.assignment import aligned_loss
from ad_yolo_ros.models.device import channels_last, low_precision
from ad_yolo_ros.models.losses import Labels, Losses
from ad_yolo_ros.models.onnx_graph import Axes, traced, write_graph

M = TypeVar("M", bound="DetectorModel")


class Candidates(NamedTuple):
    """Before NMS. Images × candidates × corners in the input's pixels, and × classes from 0 to 1."""

    boxes: Tensor
    scores: Tensor


class DetectorModel(nn.Module, ABC):
    """It takes images × RGB × rows × columns from 0 to 1, and keeps its weights in `network`.

    `config` and `names` must be enough to build it again: a checkpoint holds those and tensors, and no code.
    `config["name"]` is its name in the registry.
    """

    input_size = (288, 384)
    """Rows and columns."""
    stride = 32
    """Its input may be any multiple of this. 0 if only `input_size` will do."""
    resize: Resize = "letterbox"
    nms_iou = 0.5
    """0 if it needs no NMS."""
    takes_windows = True
    """Whether it finds an object in a part of a picture as it would in the whole."""
    trains_on_crops = False
    """Whether it can train at another size than `input_size`, though it has no `stride`."""
    top_rate = math.inf
    """The highest learning rate that suits it."""
    sums_over_batch = False
    """Whether its family trains on the batch's loss times the batch's size."""
    paper_sgd = 0.01, 0.9, 1e-4
    """Rate, momentum and decay, in Section 5.1 of the KGAT paper."""
    stores_half = True

    def __init__(self, config: Mapping[str, Any], names: Sequence[str]) -> None:
        super().__init__()
        self.config, self.names = dict(config), list(names)
        self.network: Any
        self.notes: dict[str, str] = {}
        """`trained_on` and `made_on`, which exports carry."""
        self.quick = False
        """For training alone. An attack that gives a figure works in FP32, so that rounding cannot blunt it."""

    @abstractmethod
    def predict(self, images: Tensor) -> Candidates: ...

    def loss(self, images: Tensor, labels: Sequence[Labels]) -> Losses:
        """Alike in training and in eval mode. This one needs only `predict`; a family puts its own in its place."""
        return aligned_loss(*self.predict(images), labels, positives=10 if self.nms_iou else 1)

    def add_classes(self, names: Sequence[str]) -> None:
        """Those that it lacks go after its own. What it knew of its own is kept."""
        known = {name.casefold() for name in self.names}
        added = [name for name in names if name.casefold() not in known]
        self.widen(len(added))
        self.names += added

    def widen(self, count: int) -> None:
        """Gives the network outputs for this many more classes, while `names` are still the old ones."""
        if count:
            raise UserError(f"model '{self.config['name']}' cannot gain a class")

    def lower(self, column: int, logits: float) -> None:
        """Takes this much from one class's logit, wherever each class has a sigmoid of its own."""
        raise UserError(f"the scores of a {self.config['name']} model cannot be calibrated")

    def param_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """What is trained, each with its share of the learning rate."""
        return [(list(self.parameters()), 1.0)]

    def fuse(self) -> None:
        """May fold its batch norms. It is not trained afterwards."""

    def forward(self, images: Tensor, labels: Sequence[Labels] | None = None) -> Any:
        """With labels the loss, so that `DistributedDataParallel` sees it; with none, the exported output."""
        return self.table(images) if labels is None else self.loss(images, labels)

    def table(self, images: Tensor) -> Tensor:
        """In layout `yolov8`."""
        boxes, scores = self.predict(images)
        return torch.cat([box_convert(boxes, "xyxy", "cxcywh"), scores], dim=2).transpose(1, 2)

    def run(self, images: Tensor) -> Any:
        """The network's own output, in FP32."""
        with low_precision() if self.quick else contextlib.nullcontext():
            output = self.network(images.contiguous(memory_format=torch.channels_last))
        return tree_map_only(Tensor, Tensor.float, output)

    def frozen(self: M) -> M:
        """A copy to predict with, or to attack."""
        model = copy.deepcopy(self).float().eval()
        model.fuse()
        return channels_last(model.requires_grad_(False))

    def letterbox(self, shape: tuple[int, ...]) -> Letterbox:
        return Letterbox.fit((shape[0], shape[1]), self.input_size, 0, self.resize)

    def export(self, path: Path, source_sha256: str, dynamic: bool = False) -> None:
        """With Ultralytics' metadata, so that their tools read it too."""
        model, dynamic = self.frozen().cpu(), dynamic and bool(self.stride)
        model.quick = False
        size = (96, 160) if dynamic else self.input_size
        example = torch.rand(1, 3, *size, generator=torch.Generator().manual_seed(0))
        axes = {"images": {2: "height", 3: "width"}, "output0": {2: "candidates"}} if dynamic else None
        graph = model.graph(example, axes)
        metadata = {"task": "detect", "batch": 1, "imgsz": list(self.input_size), "names": dict(enumerate(self.names))}
        metadata |= {"stride": self.stride or 32, "layout": "yolov8", "resize": self.resize, "nms_iou": self.nms_iou}
        write_graph(graph, metadata | self.notes | {"source_sha256": source_sha256}, path)

    def graph(self, example: Tensor, axes: Axes | None) -> Any:
        """Of a frozen copy, as ONNX."""
        return traced(self, {"images": example}, ["output0"], axes)


def widened(layer: Any, known: int, count: int, groups: int = 1, bias: float = -7.0) -> None:
    """In each of a layer's `groups` of outputs, puts `count` new ones after the first `known`."""
    old = {name: value.detach() for name, value in layer.named_parameters(recurse=False)}
    for name, value in old.items():
        setattr(layer, name, nn.Parameter(value.new_empty(len(value) + groups * count, *value.shape[1:])))
    for name in {"out_channels", "out_features", "num_embeddings"} & vars(layer).keys():
        setattr(layer, name, len(layer.weight))
    layer.reset_parameters()
    for name, value in old.items():
        new, value = getattr(layer, name).data.unflatten(0, (groups, -1)), value.unflatten(0, (groups, -1))
        if name == "bias":
            new.fill_(bias)
        new[:, :known], new[:, known + count :] = value[:, :known], value[:, known:]
