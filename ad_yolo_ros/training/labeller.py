"""A Hugging Face detector as `label` uses it: with its own processor, in low precision, and sure of a vehicle."""

from __future__ import annotations

import torch
from torchvision.ops import clip_boxes_to_image

from ad_yolo_ros.core.boxes import VEHICLE, Box, Detection, is_among
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.models.device import best_device, low_precision
from ad_yolo_ros.models.huggingface import load_pretrained


class HubDetector:
    """`name` is ORG/NAME or a model's folder. `size`, as rows and columns, takes the place of its own input size."""

    def __init__(self, name: str, threshold: float, size: tuple[int, int] | None = None) -> None:
        model, self._processor = load_pretrained(name)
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
