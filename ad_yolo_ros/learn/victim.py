"""A detector that gradients flow through, from `.pt` or ONNX weights."""

from __future__ import annotations

import warnings
from typing import Any

import torch
from torch import Tensor

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.detect.decode import Layout, layout_of
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.twin import checkpoint_of, torch_twin


class Victim:
    def __init__(self, weights: str, target: str) -> None:
        if weights.lower().endswith(".engine"):
            raise UserError(f"gradients cannot be taken through the engine '{weights}'; pass its ONNX or .pt source")
        self.model = model = read_model(weights)
        self._class = model.class_index(target)
        self.takes_any_shape = checkpoint_of(model) is not None
        self.device = best_device()
        try:
            self._network = torch_twin(model, selects=False).to(self.device)
            self._layout = layout_of(model, self._run(torch.zeros(1, 3, *model.size, device=self.device)).shape)
        except (RuntimeError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"gradients cannot be taken through '{weights}' ({one_line(error, 120)}); pass the .pt file"
            ) from None

    def candidates(self, images: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """For each image, every candidate's corners in input pixels, and its score for the target class."""
        outputs: dict[int, Tensor] = {}
        for shape in dict.fromkeys(image.shape for image in images):
            group = [index for index, image in enumerate(images) if image.shape == shape]
            for batch in [group] if self.takes_any_shape else [[index] for index in group]:
                outputs.update(zip(batch, self._run(torch.cat([images[index] for index in batch])), strict=True))
        return [self._decode(outputs[index]) for index in range(len(images))]

    def _run(self, images: Tensor) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # onnx2torch's way of slicing
            output = self._network(images.contiguous(memory_format=torch.channels_last))
        return output[0] if isinstance(output, tuple | list) else output

    def _decode(self, output: Tensor) -> tuple[Tensor, Tensor]:
        if self._layout is Layout.END_TO_END:
            return output[:, :4], output[:, 4] * (output[:, 5] == self._class)
        rows = output if self._layout is Layout.CLASSIC else output.T
        scores = rows[:, 4] * rows[:, 5 + self._class] if self._layout is Layout.CLASSIC else rows[:, 4 + self._class]
        if self.model.end_to_end:
            return rows[:, :4], scores
        return torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], dim=1), scores
