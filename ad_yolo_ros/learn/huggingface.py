"""An object detector from Hugging Face, through `transformers`: safetensors only, and no remote code."""

from __future__ import annotations

import importlib.util
from typing import Any

import torch
from torchvision.ops import clip_boxes_to_image

from ad_yolo_ros.core.boxes import VEHICLE, Box, Detection, is_among
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.learn.device import best_device, low_precision


class HubDetector:
    """`name` is ORG/NAME or a model's folder. `size`, as rows and columns, takes the place of its own input size."""

    def __init__(self, name: str, threshold: float, size: tuple[int, int] | None = None) -> None:
        if not importlib.util.find_spec("transformers"):
            raise UserError("a Hugging Face model needs the training extra: pip install '.[train]' in the checkout")
        import transformers

        library: Any = transformers
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        try:
            model = library.AutoModelForObjectDetection.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            )
            self._processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        except Exception as error:  # the hub's and the library's errors share no base class
            raise UserError(f"'{name}' could not be loaded as a Hugging Face detector: {one_line(error)}") from None
        self._model = model.eval().to(best_device(), memory_format=torch.channels_last)
        self._labels: dict[int, str] = model.config.id2label
        self.names = tuple(self._labels.values())
        self._threshold, self._resizing = threshold, {}
        if size:
            keeps_aspect = self._processor.size.get("shortest_edge")
            keys = ("shortest_edge", "longest_edge") if keeps_aspect else ("height", "width")
            self._resizing = {"size": dict(zip(keys, sorted(size) if keeps_aspect else size, strict=True))}

    @torch.inference_mode()
    def detect(self, image: Image) -> tuple[Detection, ...]:
        rgb = torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1)
        inputs = self._processor(rgb, return_tensors="pt", input_data_format="channels_first", **self._resizing)
        with low_precision():
            output = self._model(**inputs.to(best_device()))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        if output.logits.shape[-1] > len(self._labels):  # a softmax, with one more class for no object
            output.logits = _pooled(
                output.logits, [index for index, name in self._labels.items() if is_among(name, VEHICLE)]
            )
        (found,) = self._processor.post_process_object_detection(output, self._threshold, [image.shape[:2]])
        boxes = clip_boxes_to_image(found["boxes"], image.shape[:2]).tolist()
        return tuple(
            Detection(Box(*box), self._labels[index], score)
            for box, index, score in zip(boxes, found["labels"].tolist(), found["scores"].tolist(), strict=True)
        )


def _pooled(logits: torch.Tensor, kinds: list[int]) -> torch.Tensor:
    """The leading kind gets the chances of them all. A van that is half car and half truck is surely a vehicle."""
    if not kinds:
        return logits
    own, pooled = logits[..., kinds], logits.clone()
    leads = own == own.amax(dim=-1, keepdim=True)
    pooled[..., kinds] = torch.where(leads, own.logsumexp(dim=-1, keepdim=True), -torch.inf)
    return pooled
