"""torchvision's SSD and Faster R-CNN, with their losses taken apart."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchvision.models import detection
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import concat_box_prediction_layers
from torchvision.ops import box_iou

from ad_yolo_ros.models.base import Candidates, DetectorModel, widened
from ad_yolo_ros.models.losses import NOBODY, Labels, Losses, silenced

PROPOSALS = 300
BLANK = {"weights": None, "weights_backbone": None}


class _Torchvision(DetectorModel):
    stride, takes_windows, top_rate = 0, False, 1e-3

    def __init__(self, config: Mapping[str, Any], names: Sequence[str]) -> None:
        super().__init__(config, names)
        build, self.input_size = VARIANTS[config["name"]]
        self.network = build(len(names) + 1)

    def predict(self, images: Tensor) -> Candidates:
        return Candidates(*self._found(*self._features(images)))

    def loss(self, images: Tensor, labels: Sequence[Labels]) -> Losses:
        return self._judged(*self._features(images), labels)

    def _features(self, images: Tensor) -> tuple[ImageList, Any]:
        transform, size = self.network.transform, (int(images.shape[2]), int(images.shape[3]))
        mean, spread = (images.new_tensor(each)[:, None, None] for each in (transform.image_mean, transform.image_std))
        batch = ImageList((images - mean) / spread, [size] * images.shape[0])
        return batch, self.network.backbone(batch.tensors)

    @abstractmethod
    def _found(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def _judged(self, batch: ImageList, features: Any, labels: Sequence[Labels]) -> Losses: ...


def _without_unlabelled(logits: Tensor, labels: Sequence[Labels]) -> Tensor:
    return torch.cat([logits[..., :1], silenced(logits[..., 1:], labels)], dim=2)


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


class Ssd(_Torchvision):
    """Its anchors are shares of the input, so it trains on crops of the input's own size."""

    nms_iou, paper_sgd = 0.45, (0.001, 0.9, 5e-4)

    def widen(self, count: int) -> None:
        head = self.network.head.classification_head
        for block in head.module_list:
            layer = block[-1] if isinstance(block, nn.Sequential) else block
            widened(layer, head.num_columns, count, layer.out_channels // head.num_columns)
        head.num_columns += count

    def _heads(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        maps = list(features.values())
        heads, anchors = self.network.head(maps), self.network.anchor_generator(batch, maps)[0]
        offsets = heads["bbox_regression"]
        boxes = torch.stack([self.network.box_coder.decode_single(each, anchors) for each in offsets.unbind()])
        return heads["cls_logits"], offsets, anchors, boxes

    def _found(self, batch: ImageList, features: Any) -> tuple[Tensor, Tensor]:
        logits, _, _, boxes = self._heads(batch, features)
        return boxes, logits.softmax(dim=2)[..., 1:]

    def _judged(self, batch: ImageList, features: Any, labels: Sequence[Labels]) -> Losses:
        model, (logits, offsets, anchors, boxes) = self.network, self._heads(batch, features)
        owners = torch.stack([_owners(model.proposal_matcher, each, anchors) for each in labels])
        wanted = torch.stack([_classes(*pair) for pair in zip(labels, owners, strict=True)])
        errors = functional.cross_entropy(_without_unlabelled(logits, labels).mT, wanted, reduction="none")
        counts = (wanted > 0).sum(1)
        hardness = errors.detach().masked_fill(wanted > 0, -torch.inf).argsort(dim=1, descending=True).argsort(dim=1)
        counted = (wanted > 0) | (hardness < model.neg_to_pos_ratio * counts[:, None])
        misfits = [_misfit(model.box_coder, offsets[i], anchors, each, owners[i], 1.0) for i, each in enumerate(labels)]
        return Losses(
            errors * counted, torch.stack(misfits), owners.clamp(min=NOBODY), counts.float(), boxes.detach(),
            logits.roll(-1, dims=2), logits.softmax(dim=2)[..., 1:], [(logits[..., 1:] - logits[..., :1], offsets)],
        )  # fmt: skip


class FasterRcnn(_Torchvision):
    trains_on_crops = True

    def widen(self, count: int) -> None:
        predictor, known = self.network.roi_heads.box_predictor, len(self.names) + 1
        widened(predictor.cls_score, known, count)
        widened(predictor.bbox_pred, 4 * known, 4 * count, bias=0.0)

    def _proposed(self, batch: ImageList, features: Any) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
        rpn, maps, images = self.network.rpn, list(features.values()), len(batch.image_sizes)
        levels, offsets = rpn.head(maps)
        anchors = rpn.anchor_generator(batch, maps)
        objectness, offsets = concat_box_prediction_layers(levels, offsets)
        boxes = rpn.box_coder.decode(offsets.detach(), anchors).view(images, -1, 4)
        counts = [int(level.shape[1] * level.shape[2] * level.shape[3]) for level in levels]
        proposals, _ = rpn.filter_proposals(boxes, objectness, batch.image_sizes, counts)
        return proposals, objectness.view(images, -1), offsets.view(images, -1, 4), anchors[0]

    def _refined(self, batch: ImageList, features: Any, regions: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """For each region: logits, and for each class its offsets and its box."""
        heads = self.network.roi_heads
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

    def _judged(self, batch: ImageList, features: Any, labels: Sequence[Labels]) -> Losses:
        """The true boxes are among the regions, as in torchvision, and are kept out of the candidates."""
        rpn, heads = self.network.rpn, self.network.roi_heads
        proposals, objectness, first_offsets, anchors = self._proposed(batch, features)
        regions = [torch.cat([own, each.boxes]) for own, each in zip(proposals, labels, strict=True)]
        sizes, rows = [len(each) for each in regions], []
        logits, offsets, boxes = (each.split(sizes) for each in self._refined(batch, features, regions))
        for i, each in enumerate(labels):
            owners = _owners(heads.proposal_matcher, each, regions[i])
            wanted = _classes(each, owners)
            errors = functional.cross_entropy(_without_unlabelled(logits[i][None], [each])[0], wanted, reduction="none")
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
        padded: Any = [
            pad_sequence(list(each), True, NOBODY * (n == 2)) for n, each in enumerate(zip(*rows, strict=True))
        ]
        padded[3] = padded[3][:, 0]
        return Losses(*padded)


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
VARIANTS: dict[str, tuple[Any, tuple[int, int]]] = {
    "ssd": (_ssd, (320, 320)),
    "ssdlite": (lambda n: detection.ssdlite320_mobilenet_v3_large(num_classes=n, **BLANK), (320, 320)),
    "faster-rcnn": (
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
        lambda n: detection.fasterrcnn_mobilenet_v3_large_fpn(num_classes=n, **BLANK, **_RCNN),
        (512, 640),
    ),
}
"""`ssd` (VGG-16) and `faster-rcnn` (ResNet-101) are the KGAT paper's."""
