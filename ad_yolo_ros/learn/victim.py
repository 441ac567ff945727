"""A detector that gradients flow through, from `.pt` or ONNX weights, or from a network in training."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.detect.decode import Layout, layout_of
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.detect.model_file import ModelFile, checkpoint_of
from ad_yolo_ros.learn.device import Quick, best_device
from ad_yolo_ros.learn.network import Network, input_size
from ad_yolo_ros.learn.twin import torch_twin
from ad_yolo_ros.learn.vision import VisionNetwork

Shield = Callable[[Tensor], tuple[Tensor, Tensor]]
"""An input defence with gradients: its output, and a smooth measure of how suspect each pixel is."""


@dataclass
class Victim:
    network: Any
    names: Sequence[str]
    letterbox: Callable[[tuple[int, ...]], Letterbox]
    takes_any_shape: bool
    gives_corners: bool
    layout: Layout = Layout.ANCHOR_FREE
    shield: Shield | None = None
    takes_windows: bool = True
    """Whether a part of a picture will do for the whole."""

    @classmethod
    def of_file(cls, model: ModelFile, shield: Shield | None = None) -> Victim:
        if model.is_engine:
            raise UserError(
                f"gradients cannot be taken through the engine '{model.weights}'; pass its ONNX or .pt source"
            )
        try:
            network = torch_twin(model, selects=False).to(best_device())
            victim = cls(network, model.names, model.letterbox, checkpoint_of(model) is not None, model.end_to_end)
            victim.takes_windows = not isinstance(network, VisionNetwork)
            victim.layout = layout_of(model, victim._run(torch.zeros(1, 3, *model.size, device=best_device())).shape)
        except (RuntimeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"gradients cannot be taken through '{model.weights}' ({one_line(error, 120)}); pass the .pt file"
            ) from None
        victim.shield = shield
        return victim

    @classmethod
    def of_network(cls, network: Network) -> Victim:
        """A copy of its weights as they are now."""
        frozen, size = copy.deepcopy(network).eval().fuse(verbose=False).requires_grad_(False), input_size(network)
        selects = bool(frozen.model[-1].end2end)
        return cls(
            Quick(frozen.to(memory_format=torch.channels_last)), list(network.names.values()),
            lambda shape: Letterbox.fit((shape[0], shape[1]), size), True, selects,
            Layout.END_TO_END if selects else Layout.ANCHOR_FREE,
        )  # fmt: skip

    def candidates(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """For each input, every candidate's corners in its pixels, and its score for each class."""
        return self._decode(
            torch.cat([self._run(batch) for batch in images.split(len(images) if self.takes_any_shape else 1)])
        )

    def _run(self, images: Tensor) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # onnx2torch's way of slicing
            output = self.network(images.contiguous(memory_format=torch.channels_last))
        return output[0] if isinstance(output, tuple | list) else output

    def _decode(self, output: Tensor) -> tuple[Tensor, Tensor]:
        if self.layout is Layout.END_TO_END:
            classes = torch.nn.functional.one_hot(output[..., 5].long(), len(self.names))
            return output[..., :4], output[..., 4:5] * classes
        rows = output if self.layout is Layout.CLASSIC else output.mT
        scores = rows[..., 4:5] * rows[..., 5:] if self.layout is Layout.CLASSIC else rows[..., 4:]
        return rows[..., :4] if self.gives_corners else box_convert(rows[..., :4], "cxcywh", "xyxy"), scores
