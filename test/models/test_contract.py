"""What holds for every family of detectors in the registry. But for two, their weights are random."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.attacks.patch.optimizer import optimise_patch
from ad_yolo_ros.attacks.pixel.white_box import Scene, gradient
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.config.recipes import PatchRecipe, Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.detector import BareDetector
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.checkpoint import new_model, read_checkpoint, write_checkpoint, write_model
from ad_yolo_ros.models.huggingface import HuggingFace
from ad_yolo_ros.models.losses import NOBODY, Labels
from ad_yolo_ros.models.onnx_import import OnnxModel
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.registry import MODELS
from ad_yolo_ros.training.command import train
from support.tools import ROOT, YOLO_SIM

NAMES = ["car", "truck", "person"]
CAR = Box(200, 150, 440, 330)
HUGE = {"ssd": "ssdlite", "faster-rcnn": "faster-rcnn-mobile"}
"""Each shares its class with a small one."""
CASES = [*(name for name in MODELS.built_in if name not in HUGE), "yolo26n", "hf-rtdetr", "one-grid"]


@pytest.fixture(scope="module")
def images():
    return pixels_of([cv2.resize(cv2.imread(str(CHECK_FRAMES / f"{n}.jpg")), (128, 128)) for n in range(1, 5)]) / 255


@pytest.fixture(params=CASES)
def model(request, images, examples):
    name = request.param
    torch.manual_seed(0)
    if name in ("huggingface", "hf-rtdetr"):
        made = HuggingFace.from_pretrained(
            str(request.getfixturevalue("tiny_hub_models")["rtdetr" if "-" in name else "detr"])
        )
    elif name == "timm":
        made = read_checkpoint(ROOT / "models/baseline/model.pt")
    elif name == "onnx":
        return OnnxModel.of_file(read_model("thermal-baseline"))
    else:
        made = new_model(name, NAMES)
    if name != "timm":  # with real statistics, random weights answer differently from place to place
        for layer in (each for each in made.modules() if isinstance(each, torch.nn.BatchNorm2d)):
            layer.momentum = 1.0
        with torch.no_grad():
            made.train().loss(images, [Labels.of([Detection(Box(20, 30, 90, 80), "car")], made.names, "cpu")] * 4)
    made.input_size = 128, 128
    return made.eval()


def best(model, images, column=0):
    boxes, scores = model.predict(images)
    return boxes[0, scores[0, :, column].argmax()].tolist(), scores[0, :, column].max().item()


def test_the_huge_ones_are_covered():
    assert all(MODELS.load(name) is MODELS.load(small) for name, small in HUGE.items())


def test_its_loss_is_by_image_and_object_and_has_gradients_for_pixels_and_weights(model, images):
    images, objects = images[:2].clone().requires_grad_(), [Detection(Box(20, 30, 90, 80), "car")]
    output = model.requires_grad_(True).loss(images, [Labels.of(each, model.names, "cpu") for each in (objects, [])])
    assert [set(each.unique().tolist()) - {NOBODY} for each in output.owners] == [{0}, set()]
    assert output.box_loss[0] > 0 == output.box_loss[1]
    assert output.logits.shape[2] - 1 == output.scores.shape[2] == len(model.names)
    output.loss[0].backward()
    assert (images.grad.flatten(1).abs().sum(dim=1) > 0).tolist() == [True, False]
    assert all(any(p.grad is not None for p in part) for part, _ in model.param_groups() if part)


def test_it_gains_a_class_and_keeps_its_own(model, images):
    known, (box, score) = list(model.names), best(model, images[:1])
    if model.config["name"] == "one-grid":
        with pytest.raises(UserError, match="cannot gain a class"):
            model.add_classes(["patch"])
        return
    model.add_classes(["Car", "patch"])
    assert model.names == [*known, "patch"]
    assert model.predict(images[:1]).scores.shape[2] == len(known) + 1
    assert best(model, images[:1]) == (pytest.approx(box, abs=0.5), pytest.approx(score, rel=0.03))


def test_it_trains_runs_as_its_export_and_is_attacked_by_pixel_and_by_patch(model, small_set, tmp_path, monkeypatch):
    monkeypatch.setattr("ad_yolo_ros.training.command.retention", lambda *_: {})
    write_model(model, tmp_path)
    method = "mtd" if model.config["name"] == "one-grid" else "ad-yolo"
    recipe = Recipe(
        method, (str(small_set),), str(tmp_path), ("noise",) * (method != "mtd"), steps=1, batch=2, rate=1e-6
    )
    if any(isinstance(each, torch.nn.BatchNorm2d) for each in model.modules()) and model.config["name"] != "timm":
        recipe = replace(recipe, batch=4)
    folder, frame = train(recipe, tmp_path / "trained"), cv2.imread(str(CHECK_FRAMES / "1.jpg"))
    if "variant" not in model.config:
        torch.load(folder / "model.pt", weights_only=True)  # which refuses a pickled module
    file, trained = read_model(str(folder)), read_checkpoint(folder / "model.pt")
    assert (file.layout, list(file.names), file.nms_iou) == ("yolov8", trained.names, trained.nms_iou)
    wanted = trained(pixels_of([file.letterbox(frame.shape).apply(frame)]) / 255)[0].detach().numpy()
    for runtime in ("onnxruntime", "auto"):
        detector = BareDetector(str(folder), DetectorSettings(runtime=runtime))
        detector(frame)
        output = detector.predictor.session()[0][0]
        assert np.quantile(output[4:], [0.5, 1], axis=1) == pytest.approx(
            np.quantile(wanted[4:], [0.5, 1], axis=1), rel=0.1, abs=1e-4
        )
        assert np.median(output[:4], axis=1) == pytest.approx(np.median(wanted[:4], axis=1), rel=0.05)
    threat, car = (
        threat_of(parse({"weights": str(folder), "attack": "pgd", "attack_steps": 1})),
        [Detection(CAR, "car")],
    )
    assert cv2.absdiff(threat.perturbed(frame, car, 0), frame).max() == 8
    scene, pixels = Scene.of_frame(frame, car, threat.attack.model, file.letterbox(frame.shape)), pixels_of([frame])
    assert gradient(scene.judge(pixels.requires_grad_()).loss, pixels).abs().max() > 0
    settings = parse({"source": str(small_set)})
    made = optimise_patch(
        PatchRecipe((str(folder),), steps=1, batch=2, sizes=1, shapes=1), settings, tmp_path / "p.png"
    )
    assert file.sha256 in load_patch(str(made.path)).against


def test_a_torchvision_checkpoint_of_format_1_opens(images, tmp_path):
    """As commit 2de78dd wrote them."""
    model = new_model("ssdlite", NAMES).eval()
    state = {f"model.{name}": value for name, value in model.network.state_dict().items()}
    saved = {"ad_yolo_ros.torchvision": "ssdlite", "format": 1, "names": NAMES, "state": state}
    torch.save(saved | {"args": {"imgsz": [128, 128], "trained_on": "simulator"}}, tmp_path / "old.pt")
    old = read_checkpoint(tmp_path / "old.pt")
    assert (old.names, old.input_size, old.notes) == (NAMES, (128, 128), {"trained_on": "simulator"})
    assert torch.equal(old(images), model(images))


def test_our_own_network_from_a_pickled_checkpoint_is_written_as_tensors(images, tmp_path):
    write_checkpoint(old := read_checkpoint(Path(YOLO_SIM)), tmp_path / "new.pt")
    assert torch.load(tmp_path / "new.pt", weights_only=True)["ad_yolo_ros.model"] == {"name": "yolo"}
    assert torch.allclose(read_checkpoint(tmp_path / "new.pt")(images), old(images), atol=1e-3)
