"""The protocol that the three families share, the attacks on it, and training under them."""

import csv
import json

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from ultralytics.cfg import get_cfg

from ad_yolo_ros.attack.perturbations import BLIND, BOUNDED, WHITE_BOX, Perturber, enforced
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.data.example import from_pixels
from ad_yolo_ros.data.knowledge import BACKGROUND, Knowledge, class_greys
from ad_yolo_ros.data.thermal import as_bgr, is_grey
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.letterbox import planes
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.parity import BUILTIN_FRAMES
from ad_yolo_ros.learn import augment
from ad_yolo_ros.learn.blocks import one_piece
from ad_yolo_ros.learn.judgement import Judgement, Labels
from ad_yolo_ros.learn.losses import Guide, judged_loss, pixels_of, ultralytics_loss
from ad_yolo_ros.learn.network import judge_of, new_network, read_network
from ad_yolo_ros.learn.pgd import Scene, class_wise, pgd
from ad_yolo_ros.learn.team import ALONE
from ad_yolo_ros.learn.train import train
from ad_yolo_ros.learn.training import Recipe
from support.tools import ROOT, YOLO_SIM

NAMES = ["car", "truck", "person"]
OBJECTS = [Detection(Box(10, 20, 70, 60), "car"), Detection(Box(60, 50, 90, 120), "person")]


def crops():
    pictures = np.random.default_rng(0).integers(0, 256, (3, 128, 128, 3), np.uint8)
    return [augment.Crop(picture, OBJECTS[:count], 1, frozenset(NAMES)) for count, picture in enumerate(pictures)]


@pytest.mark.parametrize("model", ["yolo", "yolo26n"])
def test_a_yolos_terms_add_up_to_ultralytics_own_loss(model):
    network = read_network(ROOT / "models/yolo-sim/model.pt") if model == "yolo" else new_network(NAMES, model)
    ours, theirs = (
        loss(network.train(), ALONE)(crops(), 0, np.random.default_rng(0)) for loss in (judged_loss, ultralytics_loss)
    )
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
    rows = [(i, NAMES.index(o.label), *o.box.centre, o.box.width, o.box.height) for i in (1, 2) for o in OBJECTS[:i]]
    table, images = torch.tensor(rows), pixels_of([crop.image for crop in crops()]) / 255
    network.args = get_cfg()  # their defaults, their entry point, and no code of ours
    own = network({"img": images, "batch_idx": table[:, 0], "cls": table[:, 1:2], "bboxes": table[:, 2:] / 128})[0]
    assert ours.item() == pytest.approx(own.sum().item(), rel=0.02 if torch.cpu._is_avx512_bf16_supported() else 1e-4)


@pytest.mark.parametrize("model", ["ssdlite", "faster-rcnn-mobile"])
def test_torchvisions_terms_add_up_to_its_own_loss(model):
    network, batch = new_network(NAMES, model).train(), crops()[2:] * 2
    inner = network.model
    inner.transform.min_size, inner.transform.max_size, inner.transform.fixed_size = (128,), 128, None
    for sampler in (inner.rpn.fg_bg_sampler, inner.roi_heads.fg_bg_sampler) if "rcnn" in model else ():
        sampler.batch_size_per_image = 10**6  # so that chance plays no part
    images, labels = pixels_of([c.image for c in batch]) / 255, [Labels.of(OBJECTS, NAMES, "cpu")] * 2
    theirs = inner(list(images), [{"boxes": each.boxes, "labels": each.classes + 1} for each in labels])
    assert network(images, labels).shares.sum().item() == pytest.approx(sum(theirs.values()).item(), rel=1e-4)


@pytest.mark.parametrize("model", ["ssdlite", "faster-rcnn-mobile"])
def test_a_torchvision_model_trains_is_attacked_and_runs_as_onnx(model, small_set, tmp_path):
    recipe = Recipe(
        "loc", (str(small_set),), model=model, steps=1, batch=2, attack_steps=1, input_size=(128, 128), kgat="on"
    )
    folder, image = train(recipe, tmp_path), cv2.resize(cv2.imread(str(BUILTIN_FRAMES / "1.jpg")), (128, 128))
    wanted = read_network(folder / "model.pt")(torch.from_numpy(planes(image)))[0].detach().numpy()
    for runtime in ("onnxruntime", "auto"):
        detector = Detector(str(folder), parse({"runtime": runtime}))
        detector.detect(image)
        output = detector.finder.session()[0]
        assert output.shape == wanted.shape
        assert np.sort(output[4:]) == pytest.approx(np.sort(wanted[4:]), abs=0.02)
    for attack in ("cwa", "dag"):
        changed = Perturber(parse({"weights": str(folder), "attack": attack, "attack_steps": 1}))(image, OBJECTS, 0)
        assert np.abs(changed.astype(int) - image).max() <= 8


def test_class_wise_loss_counts_each_class_once_and_clips_each_term():
    terms, owners = torch.tensor([[1.0, 3, 4, 50, 0.5, 1.5]]), torch.tensor([[0, 0, 1, 2, -1, -1]])
    judged = Judgement(terms, 0 * terms, owners, *[terms] * 4)
    labels = Labels(torch.zeros(3, 4), torch.tensor([0, 0, 2]))
    assert class_wise(judged, [labels]).item() == pytest.approx((2 / 4 + (2 + 4) / 2 + 6) / 3)


def test_pgd_keeps_its_best_iterate():
    """This loss peaks at a change of 5, and steps of 2 swing about it."""
    seen = []

    def judge(pixels):
        seen.append(-(pixels - 105).abs().mean((1, 2, 3))[:, None])
        return Judgement(seen[-1], 0 * seen[-1], None, torch.ones(1), None, None, None)

    for seed in range(6):
        seen.clear()
        result = pgd(Scene(torch.full((1, 3, 1, 1), 100.0), [], judge), "cls", 8, 9, np.random.default_rng(seed))
        assert -abs(result[0, 0].item() - 105) == max(seen).item() >= -1


@pytest.fixture(scope="module")
def seen():
    image = as_bgr(cv2.imread(str(BUILTIN_FRAMES / "1.jpg"), cv2.IMREAD_GRAYSCALE))
    detector = Detector("baseline", parse({}))
    return image, detector, [each for each in detector.detect(image) if each.is_a("car") and each.score > 0.5]


@pytest.mark.parametrize("attack", [*WHITE_BOX, *BLIND])
def test_each_attack_keeps_its_budget_its_grey_and_the_model(attack, seen):
    (image, _, cars), steps = seen, 25 if attack == "dag" else 2
    perturber = Perturber(parse({"weights": "baseline", "attack": attack, "budget": "5/255", "attack_steps": steps}))
    judge = perturber._white_box and perturber._white_box._judge
    before = {name: value.clone() for name, value in judge.state_dict().items()} if judge else {}
    changed, nothing = perturber(image, cars, 1), perturber(image[:96, :128], [], 1)
    difference = np.abs(changed.astype(int) - image)
    assert (is_grey(changed), is_grey(nothing), nothing.shape) == (True, True, (96, 128, 3))
    assert 0 < difference.max() <= (5 if attack in (*BOUNDED, "random") else 255)
    assert all(torch.equal(value, judge.state_dict()[name]) for name, value in before.items())


@pytest.mark.parametrize("attack", ["cls", "loc", "cwa", "hide", "dag"])
def test_an_attack_does_what_noise_of_its_size_does_not(attack, seen):
    image, detector, cars = seen

    def fit(name):
        changed = Perturber(
            parse({"weights": "baseline", "attack": name} | ({"attack_steps": 80} if name == "dag" else {}))
        )(image, cars, 0)
        found = [each for each in detector.detect(changed) if each.is_a("car")]
        return np.mean([max((car.box.iou(each.box) for each in found), default=0) for car in cars])

    assert fit(attack) < 0.6 < 0.8 < fit("random")


def test_a_block_is_one_grey_in_one_piece_within_its_share_of_the_box(seen):
    image, _, (car, *_) = seen
    image = image.clip(1, 254)
    changed = Perturber(parse({"weights": "baseline", "attack": "aip", "attack_steps": 2}))(image, [car], 0)
    mask = (changed != image).any(axis=2)
    assert np.unique(changed[mask]).tolist() in ([0], [255])
    assert cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)[0] == 2
    assert 0.08 < mask.sum() / car.box.area <= 0.16


@given(st.integers(0, 2**31), st.floats(0.01, 1))
def test_a_shape_is_always_in_one_piece(seed, share):
    mask = one_piece(torch.tensor(np.random.default_rng(seed).normal(size=(7, 10))).float(), share).byte().numpy()
    assert (cv2.connectedComponents(mask, connectivity=4)[0], mask.sum()) == (2, max(1, int(share * 70 + 1e-9)))


@given(st.integers(0, 2**31), st.integers(1, 40), st.booleans())
def test_the_harness_holds_any_attack_to_the_budget(seed, budget, grey):
    rng = np.random.default_rng(seed)
    clean = np.broadcast_to(rng.integers(0, 256, (5, 5, 1 if grey else 3), np.uint8), (5, 5, 3)).copy()
    result = enforced(clean, clean + rng.normal(0, 200, clean.shape), budget)
    assert (np.abs(result.astype(int) - clean).max(), is_grey(result)) == (budget, grey)


def test_a_pixel_attack_says_that_it_needs_the_checkpoint(coco_model):
    with pytest.raises(UserError, match=r"pass the \.pt file"):
        Perturber(parse({"weights": coco_model, "attack": "cls"}))


def test_an_images_weight_follows_the_predictions():
    image = np.full((32, 32, 3), 100, np.uint8)
    image[:8, :8], image[24:, 24:] = 200, 20
    crop = augment.Crop(image, [Detection(Box(0, 0, 8, 8), "car")])
    guide = Guide(Knowledge.of([(image, crop.objects)]))
    boxes = torch.tensor([[[0.0, 0, 8, 8]], [[24, 24, 32, 32]], [[0, 0, 8, 8]]])
    judged = Judgement(None, None, None, None, boxes, None, torch.tensor([0.9, 0.06, 0.04]).view(3, 1, 1))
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


def test_the_attack_in_training_leaves_the_batch_statistics_alone():
    network = read_network(ROOT / "models/yolo-sim/model.pt").train()
    judge, before = judge_of(network).eval(), network.model[0].bn.running_mean.clone()
    scene = Scene.of_inputs(pixels_of([c.image for c in crops()]), [Labels.of(OBJECTS, NAMES, "cpu")] * 3, judge)
    pgd(scene, "mtd", 8, 1, np.random.default_rng(0), keep_best=False)
    assert torch.equal(network.model[0].bn.running_mean, before)
    assert all(parameter.grad is None for parameter in network.parameters())


def test_kgat_resumes_to_the_same_weights_and_log_and_keeps_the_best_checkpoint(small_set, tmp_path, interrupt):
    recipe = Recipe("mtd", (str(small_set),), YOLO_SIM, steps=3, batch=2, crop=96, attack_steps=1, kgat="on",
                    select_on=1, input_size=(96, 128))  # fmt: skip
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "broken")
    folders = [train(recipe, tmp_path / name) for name in ("broken", "whole")]
    for name in ("kgat.csv", "selection.json"):
        assert len({(folder / name).read_text() for folder in folders}) == 1
    one, other = (read_network(folder / "model.pt").parameters() for folder in folders)
    assert all(map(torch.equal, one, other))
    assert [row["step"] for row in csv.DictReader((folders[0] / "kgat.csv").read_text().splitlines())] == list("123")
    assert [each["step"] for each in json.loads((folders[0] / "selection.json").read_text())] == [2, 3]
    assert read_model(str(folders[0])).names == tuple(NAMES)
