"""torchvision's SSD and Faster R-CNN, as networks that give a YOLO's output and take the same input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import box_convert, box_iou

from ad_yolo_ros.learn.judgement import NOBODY, Judgement, Labels

MARK = "ad_yolo_ros.torchvision"
"""In a checkpoint, the key of the model's name."""
PROPOSALS = 300
BLANK = {"weights": None, "weights_backbone": None}


class VisionNetwork(torch.nn.Module):
    """Called with labels, it is its own `Judge`."""

    nms_iou: float

    def __init__(self, kind: str, names: Sequence[str], model: Any, size: tuple[int, int]) -> None:
        super().__init__()
        self.kind, self.names, self.model = kind, dict(enumerate(names)), model
        self.args: dict[str, Any] = {"imgsz": list(size)}

    def forward(self, images: Tensor, labels: Sequence[Labels] | None = None) -> Any:
        transform, size = self.model.transform, (int(images.shape[2]), int(images.shape[3]))
        mean, spread = (images.new_tensor(each)[:, None, None] for each in (transform.image_mean, transform.image_std))
        batch = ImageList((images - mean) / spread, [size] * images.shape[0])
        features = self.model.backbone(batch.tensors)
        if labels is not None:
            return self._judged(batch, features, labels)
        boxes, scores = self._found(batch, features)
        return torch.cat([box_convert(boxes, "xyxy", "cxcywh"), scores], dim=2).transpose(1, 2)

    def fuse(self, verbose: bool) -> VisionNetwork:
        """As an Ultralytics network has it. The runtimes fold the batch norms."""
        return self

    def _found(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def _judged(self, batch: ImageList, features: Any, labels: Sequence[Labels]) -> Judgement:
        raise NotImplementedError


def _owners(matcher: Any, labels: Labels, boxes: Tensor) -> Tensor:
    """For each box, its object; or -1 for none, or -2 where it is in doubt."""
    if not len(labels.boxes):
        return torch.full((len(boxes),), NOBODY, device=boxes.device)
    owners: Tensor = matcher(box_iou(labels.boxes, boxes))
    return owners


def _classes(labels: Labels, owners: Tensor) -> Tensor:
    """torchvision's numbers, in which 0 is the background."""
    return functional.pad(labels.classes + 1, (1, 0))[owners.clamp(min=NOBODY) + 1]


def _misfit(coder: Any, offsets: Tensor, anchors: Tensor, labels: Labels, owners: Tensor, beta: float) -> Tensor:
    at = (owners >= 0).nonzero(as_tuple=True)
    wanted = coder.encode_single(labels.boxes[owners[at]], anchors[at])
    errors = functional.smooth_l1_loss(offsets[at], wanted, reduction="none", beta=beta).sum(dim=1)
    return offsets.new_zeros(len(owners)).index_put(at, errors)


class Ssd(VisionNetwork):
    """Its anchors are shares of the input, so it trains on crops of the input's own size."""

    nms_iou = 0.45

    def _heads(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        maps = list(features.values())
        heads, anchors = self.model.head(maps), self.model.anchor_generator(batch, maps)[0]
        offsets = heads["bbox_regression"]
        boxes = torch.stack([self.model.box_coder.decode_single(each, anchors) for each in offsets.unbind()])
        return heads["cls_logits"], offsets, anchors, boxes

    def _found(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor]:
        logits, _, _, boxes = self._heads(batch, features)
        return boxes, logits.softmax(dim=2)[..., 1:]

    def _judged(self, batch: ImageList, features: Any, labels: Sequence[Labels]) -> Judgement:
        model, (logits, offsets, anchors, boxes) = self.model, self._heads(batch, features)
        owners = torch.stack([_owners(model.proposal_matcher, each, anchors) for each in labels])
        wanted = torch.stack([_classes(*pair) for pair in zip(labels, owners, strict=True)])
        errors, counts = functional.cross_entropy(logits.transpose(1, 2), wanted, reduction="none"), (wanted > 0).sum(1)
        hardness = errors.detach().masked_fill(wanted > 0, -torch.inf).argsort(dim=1, descending=True).argsort(dim=1)
        counted = (wanted > 0) | (hardness < model.neg_to_pos_ratio * counts[:, None])
        misfits = [_misfit(model.box_coder, offsets[i], anchors, each, owners[i], 1.0) for i, each in enumerate(labels)]
        return Judgement(
            errors * counted, torch.stack(misfits), owners.clamp(min=NOBODY), counts.float(), boxes.detach(),
            logits.roll(-1, dims=2), logits.softmax(dim=2)[..., 1:],
        )  # fmt: skip


class FasterRcnn(VisionNetwork):
    nms_iou = 0.5

    def _proposed(self, batch: ImageList, features: Any) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        rpn, maps, images = self.model.rpn, list(features.values()), len(batch.image_sizes)
        levels, offsets = rpn.head(maps)
        anchors = rpn.anchor_generator(batch, maps)
        objectness, offsets = concat_box_prediction_layers(levels, offsets)
        boxes = rpn.box_coder.decode(offsets.detach(), anchors).view(images, -1, 4)
        counts = [int(level.shape[1] * level.shape[2] * level.shape[3]) for level in levels]
        proposals, _ = rpn.filter_proposals(boxes, objectness, batch.image_sizes, counts)
        return proposals, objectness.view(images, -1), offsets.view(images, -1, 4), anchors[0]

    def _refined(self, batch: ImageList, features: Any, regions: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """For each region: logits, and for each class its offsets and its box."""
        heads = self.model.roi_heads
        logits, offsets = heads.box_predictor(heads.box_head(heads.box_roi_pool(features, regions, batch.image_sizes)))
        shape = -1, len(self.names) + 1, 4
        return logits, offsets.view(shape), heads.box_coder.decode_single(offsets, torch.cat(regions)).view(shape)

    def _found(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor]:
        """Always `PROPOSALS` candidates, each with the box of its best class, so that the output's shape is fixed."""
        proposals, filler = self._proposed(batch, features)[0], batch.tensors.new_tensor([0, 0, 1, 1, 0])
        marked = (torch.cat([each, torch.ones_like(each[:, :1])], dim=1) for each in proposals)
        rows = [torch.cat([each, filler.expand(PROPOSALS, 5)])[:PROPOSALS].reshape(PROPOSALS, 5) for each in marked]
        logits, _, boxes = self._refined(batch, features, [each[:, :4] for each in rows])
        scores = logits.softmax(dim=1)[:, 1:] * torch.cat(rows)[:, 4:]
        return _of_best_class(boxes, scores).view(len(rows), PROPOSALS, 4), scores.view(len(rows), PROPOSALS, -1)

    def _judged(self, batch: ImageList, features: Any, labels: Sequence[Labels]) -> Judgement:
        """The true boxes are among the regions, as in torchvision, and are kept out of the candidates."""
        rpn, heads = self.model.rpn, self.model.roi_heads
        proposals, objectness, first_offsets, anchors = self._proposed(batch, features)
        regions = [torch.cat([own, each.boxes]) for own, each in zip(proposals, labels, strict=True)]
        sizes, rows = [len(each) for each in regions], []
        logits, offsets, boxes = (each.split(sizes) for each in self._refined(batch, features, regions))
        for i, each in enumerate(labels):
            owners = _owners(heads.proposal_matcher, each, regions[i])
            wanted = _classes(each, owners)
            errors = functional.cross_entropy(logits[i], wanted, reduction="none")
            own_offsets = offsets[i][torch.arange(sizes[i]), wanted]
            misfits = _misfit(heads.box_coder, own_offsets, regions[i], each, owners, 1 / 9)
            second = _sampled(heads.fg_bg_sampler, errors, misfits, owners)
            owners = _owners(rpn.proposal_matcher, each, anchors)
            errors = functional.binary_cross_entropy_with_logits(objectness[i], (owners >= 0).float(), reduction="none")
            misfits = _misfit(rpn.box_coder, first_offsets[i], anchors, each, owners, 1 / 9)
            first = _sampled(rpn.fg_bg_sampler, errors, misfits, owners)
            gains = (len(second[2]) / len(first[2]),) * 2 + (1,)
            terms = [torch.cat([gain * one, two]) for gain, one, two in zip(gains, first, second, strict=True)]
            own = logits[i][: len(proposals[i])]
            scores = own.softmax(dim=1)[:, 1:]
            found = _of_best_class(boxes[i][: len(own)].detach(), scores), own.roll(-1, dims=1), scores
            rows.append((*terms, own.new_tensor([len(second[2])]), *found))
        padded = [pad_sequence(list(each), True, NOBODY * (n == 2)) for n, each in enumerate(zip(*rows, strict=True))]
        padded[3] = padded[3][:, 0]
        return Judgement(*padded)


def _sampled(sampler: Any, errors: Tensor, misfits: Tensor, owners: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    (objects,), (others,) = sampler([(owners + 1).clamp(max=1)])
    chosen = (objects | others).bool()
    return errors[chosen], misfits[chosen], owners[chosen]


def _of_best_class(boxes: Tensor, scores: Tensor) -> Tensor:
    return boxes.gather(1, (scores.argmax(dim=1) + 1)[:, None, None].expand(-1, 1, 4))[:, 0]


def _ssd(classes: int) -> Any:
    model = detection.ssd300_vgg16(num_classes=classes, **BLANK)
    model.anchor_generator.steps = None  # they are for an input of 300, and ours are multiples of 32
    return model


_RCNN = {"rpn_post_nms_top_n_train": 512, "rpn_post_nms_top_n_test": PROPOSALS, "rpn_score_thresh": 0.0}
MODELS: dict[str, tuple[type[VisionNetwork], Any, tuple[int, int]]] = {
    "ssd": (Ssd, _ssd, (320, 320)),
    "ssdlite": (Ssd, lambda n: detection.ssdlite320_mobilenet_v3_large(num_classes=n, **BLANK), (320, 320)),
    "faster-rcnn": (
        FasterRcnn,
        lambda n: detection.FasterRCNN(
            resnet_fpn_backbone(
                backbone_name="resnet101", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
            ),
            n,
            **_RCNN,
        ),
        (512, 640),
    ),
    "faster-rcnn-mobile": (
        FasterRcnn,
        lambda n: detection.fasterrcnn_mobilenet_v3_large_fpn(num_classes=n, **BLANK, **_RCNN),
        (512, 640),
    ),
}
"""`ssd` (VGG-16) and `faster-rcnn` (ResNet-101) are the KGAT paper's."""


def new_vision_network(kind: str, names: Sequence[str]) -> VisionNetwork:
    family, build, size = MODELS[kind]
    return family(kind, names, build(len(names) + 1), size)
