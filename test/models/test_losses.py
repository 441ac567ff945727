"""Each family's loss, taken apart by image and by object, adds up to the loss that its own library computes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert
from ultralytics.cfg import get_cfg

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.models.checkpoint import new_model, read_checkpoint
from ad_yolo_ros.models.huggingface import HuggingFace
from ad_yolo_ros.models.losses import Labels
from ad_yolo_ros.models.tensors import pixels_of
from support.tools import YOLO_SIM

NAMES = ["car", "truck", "person"]
OBJECTS = [Detection(Box(10, 20, 70, 60), "car"), Detection(Box(60, 50, 90, 120), "person")]


def batch():
    pictures = np.random.default_rng(0).integers(0, 256, (3, 128, 128, 3), np.uint8)
    return pixels_of(pictures) / 255, [Labels.of(OBJECTS[:count], NAMES, "cpu") for count in range(3)]


@pytest.mark.parametrize("name", ["yolo", "yolo26n"])
def test_a_yolo(name):
    model, (images, labels) = (read_checkpoint(Path(YOLO_SIM)) if name == "yolo" else new_model(name, NAMES)), batch()
    ours = model.train().loss(images, labels).shares.sum() * len(images)
    rows = [(i, NAMES.index(o.label), *o.box.centre, o.box.width, o.box.height) for i in (1, 2) for o in OBJECTS[:i]]
    table, model.network.args = torch.tensor(rows), get_cfg()  # their defaults, their entry point, and no code of ours
    given = {"img": images, "batch_idx": table[:, 0], "cls": table[:, 1:2], "bboxes": table[:, 2:] / 128}
    assert ours.item() == pytest.approx(model.network(given)[0].sum().item(), rel=1e-3)


@pytest.mark.parametrize("name", ["ssdlite", "faster-rcnn-mobile"])
def test_torchvision(name):
    model, (images, labels) = new_model(name, NAMES).train(), batch()
    images, labels, inner = images[[2, 2]], labels[2:] * 2, model.network
    inner.transform.min_size, inner.transform.max_size, inner.transform.fixed_size = (128,), 128, None
    for sampler in (inner.rpn.fg_bg_sampler, inner.roi_heads.fg_bg_sampler) if "rcnn" in name else ():
        sampler.batch_size_per_image = 10**6  # so that chance plays no part
    theirs = inner(list(images), [{"boxes": each.boxes, "labels": each.classes + 1} for each in labels])
    assert model.loss(images, labels).shares.sum().item() == pytest.approx(sum(theirs.values()).item(), rel=1e-4)


def test_detr(tiny_hub_models):
    model, (images, labels) = HuggingFace.from_pretrained(str(tiny_hub_models["detr"])), batch()
    given = [
        {"class_labels": each.classes, "boxes": box_convert(each.boxes, "xyxy", "cxcywh") / 128} for each in labels
    ]
    mean, std = (torch.tensor(model.config[name])[:, None, None] for name in ("mean", "std"))
    theirs = model.network((images - mean) / std, labels=given).loss
    assert model.loss(images, labels).shares.sum().item() == pytest.approx(theirs.item(), rel=1e-4)
