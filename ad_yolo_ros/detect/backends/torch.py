"""PyTorch in FP32: on a GPU where it sees one, and else on the CPU."""

from __future__ import annotations

from dataclasses import replace

import torch

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.layouts import Outputs
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.models.checkpoint import frozen_model
from ad_yolo_ros.models.device import best_device


class Session:
    """Its output is in our own layout, whatever the file's."""

    def __init__(self, model: ModelFile, threads: int) -> None:
        self._on = best_device()
        self._network = frozen_model(model)
        self.model = replace(model, layout="yolov8", nms_iou=self._network.nms_iou)
        self.device = torch.cuda.get_device_name(self._on) if self._on.type == "cuda" else "CPU"
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = False

    def canvas(self, shape: tuple[int, int]) -> Image:
        self._canvas = torch.empty((1, *shape, 3), dtype=torch.uint8, pin_memory=self._on.type == "cuda")
        return self._canvas[0].numpy()

    @torch.no_grad()
    def __call__(self) -> Outputs:
        image = self._canvas.to(self._on, non_blocking=True).flip(3).permute(0, 3, 1, 2) / 255
        return [self._network(image).cpu().numpy()]
