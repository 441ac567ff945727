"""Training under attacks on every pixel, and KGAT's weights."""

import csv
import json

import cv2
import numpy as np
import pytest
import torch

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.data.example import from_pixels
from ad_yolo_ros.data.knowledge import BACKGROUND, Knowledge, class_greys
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.checkpoint import read_checkpoint
from ad_yolo_ros.models.losses import Losses
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training import augment
from ad_yolo_ros.training.command import train
from ad_yolo_ros.training.distributed import ALONE
from ad_yolo_ros.training.methods.adversarial import Adversarial
from ad_yolo_ros.training.methods.kgat import Guide
from ad_yolo_ros.training.session import Training
from support.tools import YOLO_SIM


def test_an_images_weight_follows_the_predictions():
    image = np.full((32, 32, 3), 100, np.uint8)
    image[:8, :8], image[24:, 24:] = 200, 20
    crop = augment.Crop(image, [Detection(Box(0, 0, 8, 8), "car")])
    guide = Guide(Knowledge.of([(image, crop.objects)]))
    boxes = torch.tensor([[[0.0, 0, 8, 8]], [[24, 24, 32, 32]], [[0, 0, 8, 8]]])
    judged = Losses(None, None, None, None, boxes, None, torch.tensor([0.9, 0.06, 0.04]).view(3, 1, 1))
    given = [crop] * 3, pixels_of([image] * 3), judged, ["car"], np.random.default_rng(3)
    weights = guide.weights(*given)
    assert weights == pytest.approx(np.array([0.594535, 1.693147, 1]) * 1.05514, abs=1e-4)
    assert guide.log[0][-1] == pytest.approx(1 / 3, abs=1e-4)
    shuffled = Guide(guide.knowledge, shuffled=True).weights(*given)
    assert sorted(shuffled) == sorted(weights)
    assert shuffled != weights


@pytest.mark.parametrize("seed", range(12))
def test_no_crop_reorders_greys(seed, tmp_path):
    image = np.full((64, 64), 245, np.uint8)
    image[20:44, 8:32], image[20:44, 32:56] = 250, 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    objects = [Detection(Box(10, 22, 30, 42), "car"), Detection(Box(34, 22, 54, 42), "person")]
    crop = augment.crop(np.random.default_rng(seed), from_pixels(tmp_path / "a.png", objects), (64, 64), (128, 128))
    x1, y1, x2, y2 = crop.picture
    inside = crop.image[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1]
    greys = class_greys(inside, [Detection(o.box.moved(-x1 - 1, -y1 - 1), o.label) for o in crop.objects])
    assert greys[BACKGROUND] < greys["car"] < greys["person"]


def test_the_attack_in_training_leaves_the_batch_statistics_alone(small_set, tmp_path):
    recipe = Recipe("mtd", (str(small_set),), YOLO_SIM, steps=4, batch=2, crop=96, attack_steps=3)
    method = Adversarial(Training(recipe, tmp_path, ALONE, parse({})))
    model = method.model = method.prepare_model().train().requires_grad_(True)
    rng, norm = np.random.default_rng(0), model.network.model[0].bn
    crops, before = method.batch(rng, 3), norm.num_batches_tracked.item()
    done = method.training_step(model, crops, 3, rng)
    assert (done.pixels - pixels_of([crop.image for crop in crops])).abs().max() == 8
    assert norm.num_batches_tracked.item() == before + 1
    assert all(parameter.grad is None for parameter in model.parameters())


def test_kgat_resumes_to_the_same_weights_and_log_and_keeps_the_best_checkpoint(small_set, tmp_path, interrupt):
    recipe = Recipe("mtd", (str(small_set),), YOLO_SIM, steps=3, batch=2, crop=96, attack_steps=1, kgat="on",
                    select_on=1, input_size=(96, 128))  # fmt: skip
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "broken")
    folders = [train(recipe, tmp_path / name) for name in ("broken", "whole")]
    for name in ("kgat.csv", "selection.json"):
        assert len({(folder / name).read_text() for folder in folders}) == 1
    one, other = (read_checkpoint(folder / "model.pt").parameters() for folder in folders)
    assert all(map(torch.equal, one, other))
    assert [row["step"] for row in csv.DictReader((folders[0] / "kgat.csv").read_text().splitlines())] == list("123")
    assert [each["step"] for each in json.loads((folders[0] / "selection.json").read_text())] == [2, 3]
    assert read_model(str(folders[0])).names == ("car", "truck", "person")
