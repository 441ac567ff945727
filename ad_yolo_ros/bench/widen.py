"""A YOLOv8n that gives a shipped model's boxes, so that a benchmark has boxes to compare with no download."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from ultralytics.nn import tasks

from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.ultralytics import Yolo

COCO_CLASSES = 80


@torch.no_grad()
def as_yolov8n(model: DetectorModel) -> DetectorModel:
    """Repeats channels, and splits each weight among the repeats of its input (Net2Net, Chen et al., 2016).

    Every weight is dense and in use, so it costs what a stock YOLOv8n costs. The added classes and bins never fire.
    """
    wide = tasks.DetectionModel("yolov8n.yaml", nc=COCO_CLASSES, verbose=False).eval()
    narrow = model.network.float().eval()
    joined = {
        f"model.{index + 1}.cv1.conv": parts
        for (index, before), (_, after) in zip(_joins(narrow), _joins(wide), strict=True)
        if (parts := list(zip(before, after, strict=True)))
    }
    sources = dict(narrow.named_modules())
    scores = {id(branch[-1]) for branch in wide.model[-1].cv3}
    bins = {id(branch[-1]) for branch in wide.model[-1].cv2}
    for name, layer in wide.named_modules():
        old = sources.get(name)
        if isinstance(layer, torch.nn.BatchNorm2d) and old:
            rows = _repeats([(old.num_features, layer.num_features)])
            for part in ("weight", "bias", "running_mean", "running_var"):
                getattr(layer, part).copy_(getattr(old, part)[rows])
        elif isinstance(layer, torch.nn.Conv2d) and old and ".dfl." not in name:
            rows = _repeats([(old.out_channels, layer.out_channels)])
            added = torch.zeros(layer.out_channels, dtype=torch.bool)
            if id(layer) in scores | bins:  # classes, or the bins of each of a box's four sides
                groups = 4 if id(layer) in bins else 1
                places, known = torch.arange(layer.out_channels // groups), old.out_channels // groups
                rows = (torch.arange(groups)[:, None] * known + places % known).flatten()
                added = (places >= known).repeat(groups)
            columns = _repeats(joined.get(name, [(old.in_channels, layer.in_channels)]))
            layer.weight.copy_(old.weight[rows][:, columns] / columns.bincount()[columns, None, None])
            if layer.bias is not None:
                layer.bias.copy_(old.bias[rows] - 20 * added)
    names = [*model.names, *(f"unused-{index}" for index in range(len(model.names), COCO_CLASSES))]
    made = Yolo({"name": "yolo", "variant": "yolov8n"}, names, wide)
    made.notes = dict(model.notes)
    return made


def _repeats(parts: list[tuple[int, int]]) -> Tensor:
    """For each wide channel, the narrow one that it repeats. `parts` has both sizes of each joined tensor."""
    sources, start = [], 0
    for before, after in parts:
        sources.append(start + torch.arange(after) * before // after)
        start += before
    return torch.cat(sources)


def _joins(network: Any) -> list[tuple[int, list[int]]]:
    """The index of each Concat layer, and the channels of its inputs."""
    found: list[tuple[int, list[int]]] = []

    def note(layer: Any, inputs: Any) -> None:
        found.append((layer.i, [part.shape[1] for part in inputs[0]]))

    hooks = [layer.register_forward_pre_hook(note) for layer in network.model if isinstance(layer, tasks.Concat)]
    network(torch.zeros(1, 3, 64, 64))
    for hook in hooks:
        hook.remove()
    return found
