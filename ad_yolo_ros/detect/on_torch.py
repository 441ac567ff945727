"""PyTorch in FP32: on a GPU where it sees one, and else on the CPU."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

import torch
from numpy.typing import NDArray

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.model_file import ModelFile


class Session:
    def __init__(self, model: ModelFile, threads: int) -> None:
        if b"NonMaxSuppression" in model.content:
            raise UserError("their graph has NMS inside; pass the .pt file, or an export without nms=True")
        self.model = model
        twin = importlib.import_module("ad_yolo_ros.learn.twin")
        self._on = importlib.import_module("ad_yolo_ros.learn.device").best_device()
        self._network = twin.torch_twin(model, selects=True).to(self._on)
        self.device = torch.cuda.get_device_name(self._on) if self._on.type == "cuda" else "CPU"
        torch.set_num_threads(threads)
        torch.backends.cudnn.allow_tf32 = False

    def canvas(self, shape: tuple[int, int]) -> Image:
        self._canvas = torch.empty((1, *shape, 3), dtype=torch.uint8, pin_memory=self._on.type == "cuda")
        return self._canvas[0].numpy()

    @torch.no_grad()
    def __call__(self) -> NDArray[Any]:
        image = self._canvas.to(self._on, non_blocking=True).flip(3).permute(0, 3, 1, 2) / 255
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # onnx2torch's way of slicing
            output = self._network(image)
        result: NDArray[Any] = (output[0] if isinstance(output, tuple | list) else output).cpu().numpy()
        return result
