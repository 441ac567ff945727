"""A YOLO on one of timm's pretrained networks: their features, a light feature pyramid, and Ultralytics' head."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval
from ultralytics.nn.modules import SPPF, Conv, Detect
from ultralytics.utils.loss import v8DetectionLoss

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.detect.graph import halve_weights
from ad_yolo_ros.models.onnx_graph import Axes
from ad_yolo_ros.models.ultralytics import Yolo

STRIDES = (8, 16, 32)
WIDTHS = (48, 64, 96)
BACKBONE_SHARE = 0.3
"""Of the learning rate."""
BOX_BINS = 10
"""A box reaches this many cells to each side, less one: 576 pixels across, at the coarsest stride."""


class _Features(nn.Module):
    def __init__(self, name: str, pretrained: bool) -> None:
        import timm

        logging.getLogger("timm").setLevel(logging.ERROR)  # it warns of the classifier that is left out
        super().__init__()
        if not timm.is_model(name):  # which also keeps out names that point to a hub or a folder
            raise UserError(f"timm has no network '{name}'; name one such as mobilenetv3_large_100.ra_in1k")
        try:
            self.network: Any = timm.create_model(name, pretrained, features_only=True, out_indices=(-3, -2, -1))
        except Exception as error:  # the hub's errors share no base class
            raise UserError(f"backbone '{name}' could not be loaded: {one_line(error, 160)}") from None
        if tuple(self.network.feature_info.reduction()) != STRIDES:
            raise UserError(f"backbone '{name}' has no features at strides of 8, 16 and 32")
        blocks = getattr(self.network, "blocks", None)
        if blocks and [type(each).__name__ for each in blocks[-1]] == ["ConvBnAct"]:
            blocks[-1] = nn.Identity()  # a MobileNet's last layer only widens the features for its classifier
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(self.network.pretrained_cfg[key]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> Any:
        return self.network((images - self.get_buffer("mean")) / self.get_buffer("std"))


class _Pyramid(nn.Module):
    """Top down and then bottom up, as in PANet (Liu et al., 2018), with sums in place of concatenation."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.sideways = nn.ModuleList(Conv(*pair, 1) for pair in zip(channels, WIDTHS, strict=True))
        self.pool = SPPF(coarse, coarse)
        self.narrow = nn.ModuleList([Conv(middle, fine, 1), Conv(coarse, middle, 1)])
        self.widen = nn.ModuleList([Conv(fine, middle, 3, 2), Conv(middle, coarse, 3, 2)])
        self.mix = nn.ModuleList(Conv(width, width, 3) for width in (middle, fine, middle, coarse))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        fine, middle, coarse = (layer(each) for layer, each in zip(self.sideways, features, strict=True))
        coarse = self.pool(coarse)
        middle = self.mix[0](middle + functional.interpolate(self.narrow[1](coarse), scale_factor=2.0))
        fine = self.mix[1](fine + functional.interpolate(self.narrow[0](middle), scale_factor=2.0))
        middle = self.mix[2](middle + self.widen[0](fine))
        return [fine, middle, self.mix[3](coarse + self.widen[1](middle))]


class _Head(Detect):
    legacy = False  # Ultralytics sets this on its own class, for each network that it builds


class _Network(nn.Module):
    """It answers to the same names as Ultralytics' `DetectionModel`."""

    def __init__(self, kind: str, classes: int, pretrained: bool) -> None:
        super().__init__()
        features = _Features(kind, pretrained)
        with torch.no_grad():
            channels = [each.shape[1] for each in features.eval()(torch.zeros(1, 3, 64, 64))]
        head = _Head(classes, BOX_BINS, ch=WIDTHS)
        head.stride = torch.tensor(STRIDES, dtype=torch.float32)
        head.bias_init()
        self.model: Any = nn.Sequential(features, _Pyramid(channels), head).train()
        self.stride = head.stride

    def forward(self, images: Tensor) -> Any:
        head = self.model[-1]
        if head.anchors.device != images.device:  # it keeps them from its last call, and not as buffers
            head.shape = None
        return self.model(images)

    def init_criterion(self) -> Any:
        return v8DetectionLoss(self)


class TimmYolo(Yolo):
    """Its config names the `backbone`."""

    nms_iou = 0.5

    def __init__(self, config: Mapping[str, Any], names: Sequence[str], pretrained: bool = False) -> None:
        super().__init__(config, names, _Network(config["backbone"], len(names), pretrained))

    def param_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        ((every, _),), pretrained = super().param_groups(), set(self.network.model[0].parameters())
        return [
            ([p for p in every if p in pretrained], BACKBONE_SHARE),
            ([p for p in every if p not in pretrained], 1.0),
        ]

    def graph(self, example: Tensor, axes: Axes | None) -> Any:
        made = super().graph(example, axes)
        halve_weights(made.graph)
        return made

    def fuse(self) -> None:
        """Folds the batch norms, in the kinds of block in which one is known to follow a convolution."""
        from timm.layers import ConvNormAct

        for block in [each for each in self.eval().modules() if isinstance(each, Conv | ConvNormAct)]:
            if isinstance(norm := getattr(block, "bn", None), nn.BatchNorm2d) and type(block.conv) is nn.Conv2d:
                block.conv, block.bn = fuse_conv_bn_eval(block.conv, norm), getattr(norm, "act", nn.Identity())
