import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import from_pixels
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.defences.base import defence_of
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.preprocess import planes
from ad_yolo_ros.models.checkpoint import new_model, read_checkpoint, write_checkpoint
from ad_yolo_ros.models.losses import Labels
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training import augment, loader, pool
from ad_yolo_ros.training.command import train
from ad_yolo_ros.training.dataset import Dataset
from ad_yolo_ros.training.distillation import Teacher
from ad_yolo_ros.training.distributed import ALONE
from ad_yolo_ros.training.session import Training
from support.tools import ROOT, YOLO_SIM


@pytest.mark.parametrize("seed", range(8))
def test_a_crops_label_follows_its_object(seed, tmp_path):
    image = np.zeros((480, 640, 3), np.uint8)
    image[200:300, 250:400] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    example = from_pixels(tmp_path / "a.png", [Detection(Box(250, 200, 400, 300), "car")])
    crop = augment.crop(np.random.default_rng(seed), example, (320, 320), (288, 320))
    rows, columns = np.nonzero(crop.image[..., 1] > 130)
    assert crop.objects[0].box == pytest.approx((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), abs=1.1)


def test_recorded_labels_are_where_a_detector_finds_the_cars(small_set):
    labelled, detector, overlaps = LabelledSet(small_set), Detector("baseline", parse({})), []
    assert (len(labelled.split("train")), len(labelled.split("val"))) == (12, 6)
    for example in labelled.split("train"):
        image, objects = example.load()
        cars = [found.box for found in detector.detect(image) if found.is_a("car")]
        overlaps += [max(map(o.box.iou, cars), default=0) for o in objects if o.is_a("car") and o.box.height > 40]
    assert np.median(overlaps) > 0.85


@pytest.fixture
def batches(monkeypatch):
    """Every batch that is trained on."""
    seen, batches = [], Training.batches

    def watched(*given, **more):
        batch = batches(*given, **more)
        return lambda *step: seen.append(batch(*step)) or seen[-1]

    monkeypatch.setattr(Training, "batches", watched)
    return seen


def patches_of(crop):
    return [thing.box for thing in crop.objects if thing.is_a("patch")]


def test_a_folder_is_taken_up_only_by_the_same_unfinished_training(small_set, tmp_path, interrupt):
    recipe = Recipe("standard", (str(small_set),), steps=2, batch=2, crop=64)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path)
    with pytest.raises(UserError, match="other settings"):
        train(replace(recipe, steps=5), tmp_path)
    train(recipe, tmp_path)
    with pytest.raises(UserError, match="not an empty folder"):
        train(recipe, tmp_path)


def test_ad_yolo_plus_has_two_stages_and_patches_on_the_targets_of_a_fifth_of_each_batch(small_set, tmp_path, batches):
    folder = train(Recipe("ad-yolo-plus", (str(small_set),), steps=2, batch=10, crop=160), tmp_path / "plus")
    assert [sum(crop.patched for crop in batch) for batch in batches] == [0, 0, 2, 2]
    placed = [(box, crop) for batch in batches for crop in batch for box in patches_of(crop)]
    assert placed
    for box, crop in placed:
        assert any(box.covered_by(thing.box) > 0.5 for thing in crop.objects if thing.is_a("car"))
    assert read_checkpoint(folder / "reference.pt").names == ["car", "truck", "person"]
    model = read_model(str(folder))
    assert (model.names, model.knows_only_simulator) == (("car", "truck", "person", "patch"), True)
    assert json.loads((folder / "recipe.json").read_text())["method"] == "ad-yolo-plus"


def test_ad_yolo_has_one_stage_and_patches_anywhere(small_set, tmp_path, batches):
    folder = train(Recipe("ad-yolo", (str(small_set),), patches=("baseline",), steps=2, batch=10, crop=160), tmp_path)
    assert [sum(len(patches_of(crop)) for crop in batch) for batch in batches] == [5, 5]
    assert not (folder / "reference.pt").exists()
    assert read_model(str(folder)).names[-1] == "patch"


def test_patchzero_trains_a_segmenter_that_the_defence_takes(small_set, tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "ROUND_STEPS", 1)
    train(Recipe("patchzero", (str(small_set),), "baseline", steps=2, batch=2, crop=96, attack_steps=1), tmp_path)
    defence = defence_of(parse({"defence": "patchzero", "defence_weights": str(tmp_path)}))
    assert defence.filter(np.zeros((50, 70, 3), np.uint8)).shape == (50, 70, 3)


def test_several_sets_are_matched_by_name_and_footage_is_labelled_by_the_model(small_set, data):
    sources = [str(path) for path in (small_set, data / "aerial-cars", CHECK_FRAMES)]
    dataset = Dataset(sources, YOLO_SIM, ["car", "truck", "person"])
    assert dataset.names == ["car", "truck", "person", "bus", "minibus", "cyclist"]
    assert ["person" in part.classes for part in dataset.parts] == [True, False, True]
    assert all(any(thing.is_a("car") for thing in frame.load()[1]) for frame in dataset.parts[2].train)


def test_a_class_that_no_set_labels_is_taught_by_the_starting_model_and_measured_against_it(
    small_set, tmp_path, monkeypatch
):
    others = shutil.copytree(small_set, tmp_path / "others")
    (others / "data.yaml").write_text("train: images/train\nnames: [Truck]")  # so the cars are called trucks
    for file in others.glob("labels/*/*.txt"):
        file.write_text("".join(line for line in file.read_text().splitlines(True) if line.startswith("0 ")))
    asked, loss = [], Teacher.loss
    monkeypatch.setattr(Teacher, "loss", lambda *given: asked.append(given[-1].tolist()) or loss(*given))
    recipe = Recipe("patch-pool", (str(others),), YOLO_SIM, target="truck", steps=1, batch=2, attack_steps=1)
    kept = json.loads((train(recipe, tmp_path / "hard") / "accuracy.json").read_text())["ap50"]
    assert asked == [[[False] * 4, [True, False, True, False]]]  # for the clean crop: car and person
    assert (kept["car"]["labels"], kept["truck"]["labels"]) == ("model-labelled", "given")
    assert kept["car"]["after"] > 0.95 > 0.5 > kept["truck"]["before"]


def test_the_teacher_brings_back_a_class_that_was_erased():
    model = read_checkpoint(Path(YOLO_SIM)).requires_grad_(False)
    teacher, biases = Teacher(model), [layer.bias for layer in model.class_layers()]
    images = pixels_of([cv2.resize(cv2.imread(str(CHECK_FRAMES / "1.jpg")), (256, 192))]) / 255
    model.lower(0, 6)
    erased, optimiser = model(images)[0, 4].max(), torch.optim.Adam([each.requires_grad_() for each in biases], 0.3)
    for _ in range(30):
        optimiser.zero_grad()
        output = model.loss(images, [Labels.of([], [], "cpu")])
        teacher.loss(images, output, torch.tensor([[True, False, False]])).backward()
        optimiser.step()
    assert erased < 0.1 < 0.7 < model(images)[0, 4].max()


def test_a_class_that_a_picture_has_no_labels_for_gets_no_gradient_from_them():
    model = read_checkpoint(Path(YOLO_SIM)).train().requires_grad_(True)
    labels = Labels.of([Detection(Box(8, 8, 40, 40), "car")], model.names, "cpu", complete={"car", "person"})
    model.loss(torch.full((2, 3, 64, 64), 0.35), [labels] * 2).shares.sum().backward()
    assert (model.class_layers()[0].bias.grad != 0).tolist() == [True, False, True]


def test_an_end_to_end_detector_is_hardened_too(small_set, tmp_path):
    model = new_model("yolo26n", ["boat", "car"])
    model.input_size = 128, 128
    write_checkpoint(model, tmp_path / "start.pt")
    recipe = Recipe("patch-pool", (str(small_set),), str(tmp_path / "start.pt"), steps=2, batch=2, attack_steps=1)
    assert read_model(str(train(recipe, tmp_path / "hard"))).names == ("boat", "car", "truck", "person", "patch")


def test_two_processes_under_torchrun_stay_in_step_and_share_their_patches(small_set, tmp_path):
    """Each has a folder of its own, as on two machines."""
    (tmp_path / "spy.py").write_text(
        "import os, sys, torch\n"
        "from ad_yolo_ros.cli.main import main\n"
        "from ad_yolo_ros.training import command\n"
        "os.mkdir(os.environ['RANK']); os.chdir(os.environ['RANK'])\n"
        "def fit(method, stage, real=command.fit):\n"
        "    result = real(method, stage)\n"
        "    torch.save([list(method.model.parameters()), method.pool.state_dict()['patches']], 'seen.pt')\n"
        "    return result\n"
        "command.fit = fit\n"
        "sys.exit(main())\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} spy.py"
    options = "train --method patch-pool --weights baseline --steps 3 --batch 2 --crop 128 --attack-steps 1 --out hard"
    command = [sys.executable, *launcher.split(), *options.split(), "--data", str(small_set)]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    (weights, patches), (other_weights, other_patches) = (torch.load(tmp_path / rank / "seen.pt") for rank in "01")
    assert all(map(torch.equal, weights + patches, other_weights + other_patches))
    assert not torch.equal(weights[0], next(read_checkpoint(ROOT / "models/baseline/model.pt").parameters()))
    assert len({patch.numpy().tobytes() for patch in patches}) == 4
    assert json.loads((tmp_path / "0/hard/recipe.json").read_text())["processes"] == 2
    assert not (tmp_path / "1/hard").exists()
    assert done.stdout.count("Clean AP50") == 1


def test_a_pretrained_backbone_trains_on_real_pictures_and_runs_as_onnx(data, tmp_path):
    import timm

    name, image = "mobilenetv4_conv_small.e2400_r224_in1k", cv2.imread(str(CHECK_FRAMES / "1.jpg"))
    recipe = Recipe("standard", (str(data / "vehicles/coco-street"),), steps=2, batch=2, crop=96, backbone=name)
    folder = train(recipe, tmp_path)
    saved, network = torch.load(folder / "model.pt", weights_only=True), read_checkpoint(folder / "model.pt")
    pretrained = timm.create_model(name, pretrained=True).conv_stem.weight
    assert torch.allclose(saved["state"]["model.0.network.conv_stem.weight"].float(), pretrained, atol=0.01)
    detector = Detector(str(folder), parse({}))
    detector.detect(image)
    wanted = network(torch.from_numpy(planes(detector.model.letterbox(image.shape).apply(image)))).detach()
    assert detector.bare.predictor.session()[0][0, :4] == pytest.approx(wanted[0, :4].numpy(), abs=1)
    assert detector.bare.predictor.session()[0][0, 4:] == pytest.approx(wanted[0, 4:].numpy(), rel=0.05, abs=1e-4)


@pytest.mark.parametrize("name", ["no_such_net", "hf-hub:someone/model", "local-dir:/tmp"])
def test_a_backbone_is_one_of_timms_own(small_set, tmp_path, name):
    with pytest.raises(UserError, match="timm has no network"):
        train(Recipe("standard", (str(small_set),), backbone=name), tmp_path)


def test_batches_are_the_same_from_other_processes(small_set, tmp_path, monkeypatch):
    batch = Training(Recipe("standard", (str(small_set),), batch=3, crop=96), tmp_path, ALONE, parse({})).batches()

    def made():
        batches = loader.crops_ahead(lambda step: batch(np.random.default_rng(step), step), range(3, 12))
        return [(crop.image.tobytes(), crop.objects) for crops in batches for crop in crops]

    here = made()
    monkeypatch.setattr(loader, "workers", lambda: 2)
    assert made() == here
    assert len({image for image, _ in here}) == 27


def test_hardening_on_grey_pictures_shows_no_colour(small_set, tmp_path, batches):
    grey = shutil.copytree(small_set, tmp_path / "grey")
    for file in grey.glob("images/*/*"):
        cv2.imwrite(str(file), cv2.imread(str(file), cv2.IMREAD_GRAYSCALE))
    recipe = Recipe("patch-pool", (str(grey),), "baseline", ("noise",), steps=2, batch=10, crop=128, attack_steps=1)
    train(recipe, tmp_path / "hard")
    crops = [crop for batch in batches for crop in batch]
    assert sum(len(patches_of(crop)) for crop in crops) > 10
    assert all(is_grey(crop.image) for crop in crops)


def test_folding_the_batch_norms_changes_no_output():
    network = read_checkpoint(ROOT / "models/baseline/model.pt")
    image = torch.from_numpy(planes(cv2.resize(cv2.imread(str(CHECK_FRAMES / "1.jpg")), (384, 288))))
    before = network(image)
    network.fuse()
    assert torch.allclose(network(image), before, rtol=1e-3, atol=1e-3)
    assert sum(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules()) <= 5  # of over 70
