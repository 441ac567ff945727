"""Attacks on every pixel."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.attacks.harness import enforced, threat_of
from ad_yolo_ros.attacks.pixel.aip import one_piece
from ad_yolo_ros.attacks.pixel.pgd import class_wise, pgd
from ad_yolo_ros.attacks.pixel.white_box import Scene
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.data.thermal import as_bgr, is_grey
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.models.losses import Labels, Losses


def test_class_wise_loss_counts_each_class_once_and_clips_each_term():
    terms, owners = torch.tensor([[1.0, 3, 4, 50, 0.5, 1.5]]), torch.tensor([[0, 0, 1, 2, -1, -1]])
    judged = Losses(terms, 0 * terms, owners, *[terms] * 4)
    labels = Labels(torch.zeros(3, 4), torch.tensor([0, 0, 2]))
    assert class_wise(judged, [labels]).item() == pytest.approx((2 / 4 + (2 + 4) / 2 + 6) / 3)


def test_pgd_keeps_its_best_iterate():
    """This loss peaks at a change of 5, and steps of 2 swing about it."""
    seen = []

    def judge(pixels):
        seen.append(-(pixels - 105).abs().mean((1, 2, 3))[:, None])
        return Losses(seen[-1], 0 * seen[-1], None, torch.ones(1), None, None, None)

    for seed in range(6):
        seen.clear()
        result = pgd(Scene(torch.full((1, 3, 1, 1), 100.0), [], judge), "cls", 8, 9, np.random.default_rng(seed))
        assert -abs(result[0, 0].item() - 105) == max(seen).item() >= -1


@pytest.fixture(scope="module")
def seen():
    image = as_bgr(cv2.imread(str(CHECK_FRAMES / "1.jpg"), cv2.IMREAD_GRAYSCALE))
    detector = Detector("baseline", parse({}))
    return image, detector, [each for each in detector.detect(image) if each.is_a("car") and each.score > 0.5]


@pytest.mark.parametrize("attack", ["pgd", "cls", "loc", "mtd", "cwa", "hide", "dag"])
def test_an_attack_does_what_noise_of_its_size_does_not_and_leaves_the_model_alone(attack, seen):
    image, detector, cars = seen

    def fit(threat):
        found = [each for each in detector.detect(threat.perturbed(image, cars, 0)) if each.is_a("car")]
        return np.mean([max((car.box.iou(each.box) for each in found), default=0) for car in cars])

    given = {"weights": "baseline", "attack_steps": 80 if attack == "dag" else 10}
    threat, noise = (threat_of(parse(given | {"attack": name})) for name in (attack, "random"))
    before = {name: value.clone() for name, value in threat.attack.model.state_dict().items()}
    assert fit(threat) < (0.75 if attack in ("pgd", "mtd") else 0.6) < 0.8 < fit(noise)
    assert all(torch.equal(value, threat.attack.model.state_dict()[name]) for name, value in before.items())


def test_a_block_is_one_grey_in_one_piece_within_its_share_of_the_box(seen):
    image, _, (car, *_) = seen
    image = image.clip(1, 254)
    changed = threat_of(parse({"weights": "baseline", "attack": "aip", "attack_steps": 2})).perturbed(image, [car], 0)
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
