import json

import numpy as np
import pytest
import torch

from ad_yolo_ros.attack.geometry import paste
from ad_yolo_ros.attack.patches import load_patch
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.learn import augment, optimise, resume, victim
from ad_yolo_ros.learn.network import read_network, with_classes
from ad_yolo_ros.learn.optimise import PatchRecipe, non_printability, optimise_patch, total_variation
from ad_yolo_ros.learn.overlay import letterboxed, overlay
from ad_yolo_ros.learn.scenes import Scenes
from ad_yolo_ros.learn.train import Recipe, train
from support.tools import ROOT, ad_yolo, summary


def tensor(image):
    return torch.from_numpy(image).permute(2, 0, 1) / 255


@pytest.mark.parametrize("box", [Box(10, 20, 21, 31), Box(5, 5, 37, 37), Box(30, 10, 105, 85), Box(-9, 70, 31, 110)])
def test_the_differentiable_patch_has_the_live_compositors_pixels(box):
    rng = np.random.default_rng(0)
    image, patch = rng.integers(0, 256, (90, 120, 3), np.uint8), rng.integers(0, 256, (32, 32, 3), np.uint8)
    letterbox = Letterbox.fit((90, 120), (64, 64))
    ours = letterboxed(overlay(tensor(image), tensor(patch), box), letterbox)[0]
    paste(image, patch, box)
    assert (ours - tensor(letterbox.apply(image))).abs().max() <= 2 / 255


def test_the_smoothness_and_printability_terms():
    stripes = torch.tensor([0.0, 1.0]).repeat(3, 4, 2)
    assert (total_variation(stripes), total_variation(torch.ones(3, 4, 4))) == (1, 0)
    assert non_printability(torch.full((3, 2, 2), 0.36)) == pytest.approx(0, abs=1e-3)
    assert non_printability(torch.zeros(3, 2, 2)) == pytest.approx(0.08 * 3**0.5)


@pytest.mark.parametrize("seed", range(8))
def test_a_crops_label_follows_its_object(seed):
    image = np.zeros((480, 640, 3), np.uint8)
    image[200:300, 250:400] = 255
    pixels, objects = augment.crop(
        np.random.default_rng(seed), image, [Detection(Box(250, 200, 400, 300), "car")], 0.5, 320
    )
    rows, columns = np.nonzero(pixels[..., 1] > 130)
    assert objects[0].box == pytest.approx((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1), abs=1.1)


def test_recorded_labels_are_where_a_detector_finds_the_cars(small_set):
    labelled, detector, overlaps = LabelledSet(small_set), Detector("baseline", parse({})), []
    assert (len(labelled.split("train")), len(labelled.split("val"))) == (12, 6)
    for example in labelled.split("train"):
        image, objects = example.load()
        cars = [found.box for found in detector.detect(image) if found.is_a("car")]
        overlaps += [max(map(o.box.iou, cars), default=0) for o in objects if o.is_a("car") and o.box.height > 40]
    assert np.median(overlaps) > 0.85


def test_adding_the_patch_class_keeps_what_the_network_knew():
    network, image = read_network(ROOT / "models/baseline/model.pt"), torch.rand(1, 3, 64, 64)
    before, after = network(image)[0], with_classes(network, ["Car", "patch"])(image)[0]
    assert after.shape[1] == before.shape[1] + 1
    assert torch.allclose(after[:, :-1], before, atol=1e-5)


@pytest.fixture
def interrupt(monkeypatch):
    """Saves after every step, and presses Ctrl-C once, after the second."""
    reached, steps = resume.Savepoint.reached, []

    def reach(self, step):
        reached(self, step)
        steps.append(step)
        if steps == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(resume, "EVERY_S", 0)
    monkeypatch.setattr(resume.Savepoint, "reached", reach)
    return steps


def test_an_interrupted_training_resumes_to_the_same_weights(small_set, tmp_path, interrupt):
    recipe = Recipe("standard", str(small_set), steps=4, batch=3)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "broken")
    with pytest.raises(UserError, match="other settings"):
        train(Recipe("standard", str(small_set), steps=5), tmp_path / "broken")
    resumed, whole = (
        read_network(train(recipe, tmp_path / name) / "model.pt").state_dict() for name in ("broken", "whole")
    )
    assert interrupt == [1, 2, 3, 4, 1, 2, 3, 4]
    assert all(torch.equal(resumed[name], whole[name]) for name in whole if whole[name].is_floating_point())
    with pytest.raises(UserError, match="not an empty folder"):
        train(recipe, tmp_path / "whole")


def test_an_interrupted_patch_resumes_to_the_same_pixels(small_set, tmp_path, interrupt):
    recipe = PatchRecipe("baseline", str(small_set), steps=4, batch=2)
    with pytest.raises(KeyboardInterrupt):
        optimise_patch(recipe, tmp_path / "broken.png")
    for name in ("broken.png", "whole.png"):
        optimise_patch(recipe, tmp_path / name)
    assert interrupt == [1, 2, 3, 4, 1, 2, 3, 4]
    assert (tmp_path / "broken.png").read_bytes() == (tmp_path / "whole.png").read_bytes()


def test_ad_yolo_plus_trains_in_two_stages_and_a_fifth_of_each_batch_is_patched(small_set, tmp_path, monkeypatch):
    patched, calls = augment.patched, []
    monkeypatch.setattr(augment, "patched", lambda *arguments: calls.append(1) or patched(*arguments))
    folder = train(Recipe("ad-yolo-plus", str(small_set), steps=2, batch=10), tmp_path / "plus")
    assert len(calls) == 2 * 2
    assert list(read_network(folder / "reference.pt").names.values()) == ["car", "truck", "person"]
    model = read_model(str(folder))
    assert (model.names, model.knows_only_simulator) == (("car", "truck", "person", "patch"), True)
    assert json.loads((folder / "recipe.json").read_text())["method"] == "ad-yolo-plus"


def test_a_patch_from_an_unlabelled_video_blinds_a_stock_onnx_model_where_squares_do_not(data, coco_model, tmp_path):
    video, patch = data / "video/test_video.mp4", tmp_path / "patch.png"
    white_car = ("--target-box", "1005,405,1190,497")  # the replay follows the black one, which is nearer the centre
    ad_yolo(
        "patch",
        "--weights",
        coco_model,
        "--data",
        video,
        *white_car,
        "--steps",
        300,
        "--batch",
        1,
        "--size",
        32,
        "--out",
        patch,
    )
    assert load_patch(str(patch)).against == (read_model(coco_model).sha256,)
    ad_yolo("replay", video, "--weights", coco_model, "--patch", patch, "--out", tmp_path / "run")
    result = summary(tmp_path / "run")
    assert result["attack_success_rate"] >= 0.5 + max(
        control["attack_success_rate"] for control in result["controls"].values()
    )


def test_views_and_penalties_stay_on_the_patchs_device(small_set):
    """torch's meta device stands in for a GPU: it too refuses to be mixed with tensors on the CPU."""
    model, scenes = victim.Victim("baseline", "car"), Scenes(parse({"source": str(small_set)}), None)
    patch, rng = torch.rand(3, 16, 16, device="meta", requires_grad=True), np.random.default_rng(0)
    images = [optimise._view(rng, scenes, patch, model, 0.3)[0] for _ in range(12)]
    total = sum(image.sum() for image in images)
    (total + optimise.total_variation(patch) + optimise.non_printability(patch)).backward()
    assert patch.grad.device.type == "meta"
