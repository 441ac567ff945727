"""The KGAT paper's equations, on values that were worked out by hand."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.data import knowledge
from ad_yolo_ros.data.knowledge import BACKGROUND, Knowledge
from support.tools import ad_yolo

CAR, PERSON = Detection(Box(0, 0, 2, 2), "car"), Detection(Box(2, 0, 4, 1), "person")


def picture(car, person, rest):
    image = np.full((4, 4, 3), rest, np.uint8)
    image[:2, :2], image[:1, 2:] = car, person
    return image


def test_a_class_grey_is_the_mean_under_the_union_of_its_boxes():
    again, outside = Detection(Box(1, 0, 3, 1), "car"), Detection(Box(-9, -9, -1, -1), "bus")
    found = knowledge.class_greys(picture(100, 200, 10), [CAR, again, PERSON, outside])
    assert found == pytest.approx({BACKGROUND: 10, "car": (4 * 100 + 200) / 5, "person": 200})


def test_equal_greys_share_a_rank():
    assert knowledge.ranks([30, 10, 30, 20]).tolist() == [3.5, 1, 3.5, 2]


@pytest.mark.parametrize(
    ("predicted", "rho"),
    [
        ({"a": 5, "b": 6, "c": 7, "d": 90}, 1),
        ({"a": 4, "b": 3, "c": 2, "d": 1}, -1),
        ({"a": 2, "b": 1, "c": 3, "d": 4}, 1 - 6 * 2 / (4 * 15)),
        ({"a": 1, "b": 1, "c": 3}, math.sqrt(3) / 2),
        ({"a": 9, "d": 1, "other": 5}, -1),
        ({"a": 1, "other": 5}, None),
        ({"a": 7, "b": 7}, None),
        ({}, None),
    ],
)
def test_spearman_counts_shared_classes_alone(predicted, rho):
    assert knowledge.spearman(predicted, {"a": 1, "b": 2, "c": 3, "d": 4}) == pytest.approx(rho)


@given(st.permutations(range(6)))
def test_without_ties_it_is_equation_4(order):
    squares = sum((place - rank) ** 2 for place, rank in enumerate(order))
    found = knowledge.spearman(dict(zip("abcdef", order, strict=True)), dict(zip("abcdef", itertools.count())))
    assert found == pytest.approx(1 - 6 * squares / (6 * 35))


def test_stability_of_a_pair_and_of_an_image():
    assert knowledge.order_stability([-5, -0.1, -80, 2, 0]) == pytest.approx(2 / 5)
    pairs = {("a", "b"): 1.0, ("a", "c"): 0.5, ("b", "c"): 0.3}
    assert [knowledge.image_stability(classes, pairs) for classes in ("cba", "ca", "a", "az")] == [0.6, 0.5, None, None]


def test_the_two_weights():
    assert list(map(knowledge.relation_weight, (1, 0, -1, None))) == pytest.approx([0.594535, 1, 1.693147, 1], abs=1e-6)
    assert list(map(knowledge.stability_weight, (0, 0.5, 1, None))) == pytest.approx([0.94514, 1, 1.05514, 1], abs=1e-5)


def test_knowledge_comes_from_the_images_that_have_both_classes():
    both = [(picture(*greys), [CAR, PERSON]) for greys in ((90, 200, 50), (20, 200, 50), (220, 200, 50))]
    known = Knowledge.of([*both, (picture(90, 50, 50), [CAR]), (picture(0, 0, 0), [])])
    assert known.stability == pytest.approx(
        {(BACKGROUND, "car"): 0.5, (BACKGROUND, "person"): 1, ("car", "person"): 1 / 3}
    )
    weight, rho = known.weight({BACKGROUND: 60, "person": 40}, {BACKGROUND: 50, "person": 200})
    assert (weight, rho) == pytest.approx((1.693147 * 1.05514, -1), abs=1e-4)


def test_people_are_warmer_than_the_ground_in_real_images(data, tmp_path):
    done = ad_yolo("knowledge", "--data", data / "hit-uav-voc-sample", "--out", tmp_path / "relations.png")
    assert ["Person", BACKGROUND] in [line.split()[:2] for line in done.stdout.splitlines()]
    assert (tmp_path / "relations.png").read_bytes().startswith(b"\x89PNG")
