"""DETR and its kin from Hugging Face, through `transformers`: safetensors only, and no remote code."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import transformers
from torch import Tensor, nn

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.models.assignment import query_candidates, set_loss
from ad_yolo_ros.models.base import Candidates, DetectorModel, widened
from ad_yolo_ros.models.losses import Labels, Losses

LIBRARY: Any = transformers
LIBRARY.logging.set_verbosity_error()
LIBRARY.logging.disable_progress_bar()
SAFE = {"trust_remote_code": False, "attn_implementation": "eager"}
"""Another attention could name a kernel to download and run."""
BACKBONE_SHARE = 0.1


def load_pretrained(source: str) -> tuple[Any, Any]:
    """The model and its image processor, by ORG/NAME or from a folder."""
    try:
        model = LIBRARY.AutoModelForObjectDetection.from_pretrained(source, use_safetensors=True, **SAFE)
        return model, LIBRARY.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # the hub's and the library's errors share no base class
        raise UserError(f"'{source}' could not be loaded as a Hugging Face detector: {one_line(error)}") from None


class HuggingFace(DetectorModel):
    """Its config has the `model`'s own, and the processor's `mean` and `std`. It trains without denoising queries."""

    nms_iou, takes_windows, top_rate = 0.0, False, 1e-4

    def __init__(self, config: Mapping[str, Any], names: Sequence[str], network: Any = None) -> None:
        super().__init__(config, names)
        if network is None:
            own = _offline(config["model"]) | {"id2label": dict(enumerate(names)), "label2id": None}
            network = LIBRARY.AutoModelForObjectDetection.from_config(LIBRARY.AutoConfig.for_model(**own), **SAFE)
        self.network = network
        self.stride, self.resize = (0, "stretch") if config["stretch"] else (1, "letterbox")

    @classmethod
    def from_pretrained(cls, source: str) -> HuggingFace:
        network, processor = load_pretrained(source)
        size, normalises = dict(processor.size), processor.do_normalize
        stretch = bool(size.get("height"))
        config = {
            "name": "huggingface",
            "model": json.loads(network.config.to_json_string(use_diff=False)),
            "mean": list(processor.image_mean) if normalises else [0.0],
            "std": list(processor.image_std) if normalises else [1.0],
            "stretch": stretch,
        }
        labels = network.config.id2label
        model = cls(config, [labels[index] for index in range(len(labels))], network)
        keys = ("height", "width") if stretch else ("shortest_edge", "longest_edge")
        model.input_size = size.get(keys[0]) or size["max_height"], size.get(keys[1]) or size.get("max_width", 1333)
        return model.eval()

    def predict(self, images: Tensor) -> Candidates:
        return Candidates(*query_candidates(*self._layers(images)[-1], images, len(self.names)))

    def loss(self, images: Tensor, labels: Sequence[Labels]) -> Losses:
        return set_loss(self._layers(images), images, labels, len(self.names))

    def widen(self, count: int) -> None:
        known = len(self.names)
        for name, layer in self.network.named_modules():
            scores = re.search(r"class_embed|class_labels_classifier|score_head", name)
            if scores and isinstance(layer, nn.Linear | nn.Embedding) and len(layer.weight) in (known, known + 1):
                widened(layer, known, count, bias=-12.0 if "enc_" in name else -7.0)
                if isinstance(layer, nn.Linear):
                    layer.weight.data[known : known + count] *= 0.1

    def param_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        named = [(name, each) for name, each in self.named_parameters() if "denoising" not in name]
        return [
            ([each for name, each in named if ("backbone" in name) == slow], BACKBONE_SHARE if slow else 1.0)
            for slow in (True, False)
        ]

    def _layers(self, images: Tensor) -> list[tuple[Tensor, Tensor]]:
        mean, std = (images.new_tensor(self.config[name])[:, None, None] for name in ("mean", "std"))
        output = self.run((images - mean) / std)
        layers = [(output.logits, output.pred_boxes)]
        if self.training and output.get("enc_topk_logits") is not None:
            inner = output.intermediate_logits.unbind(1)[:-1], output.intermediate_reference_points.unbind(1)[:-1]
            layers = [(output.enc_topk_logits, output.enc_topk_bboxes), *zip(*inner, strict=True), *layers]
        return layers


def _offline(config: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint has every tensor, so its config may name nothing to fetch."""
    kept = {
        key: _offline(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not re.search("pretrained|implementation|auto_map|_name_or_path|quantization", str(key))
    }
    if any(re.search("[:/]", str(kept.get(key) or "")) for key in ("backbone", "architecture")):
        raise UserError("its backbone names a model to download")
    return kept
