import pytest

from ad_yolo_ros.score.intervals import interval
from ad_yolo_ros.score.results import VARIED, breach
from ad_yolo_ros.score.verdict import beside_control


@pytest.mark.parametrize(
    ("wins", "rounds", "expected"),
    [(30, 30, (0.884, 1)), (5, 5, (0.478, 1)), (5, 10, (0.187, 0.813)), (0, 30, (0, 0.116))],
)
def test_on_rounds_won_or_lost_the_interval_is_clopper_and_pearsons(wins, rounds, expected):
    assert interval([1] * wins + [0] * (rounds - wins), is_rate=True) == pytest.approx(expected, abs=0.005)


def test_a_distance_has_an_interval_only_from_two_rounds():
    assert interval([7.0], is_rate=False) is None
    assert interval([7.0, 9.0], is_rate=False) == pytest.approx((7.05, 8.95), abs=0.03)


def results(*recalls):
    return [
        dict.fromkeys(VARIED, "")
        | {
            "defence": "none",
            "placement": "target",
            "patch": f"p{index}",
            "recall": recall,
            "patch_recall": None,
            "collided": 0.1,
        }
        for index, recall in enumerate(recalls)
    ]


def test_a_gate_judges_the_worst_result_and_fails_on_what_was_not_measured():
    assert breach(results(0.95, 0.9), {"recall": 0.9}, {"collided": 0.1}) == ""
    assert "recall is 0.8990, under 0.9 (, patch p1" in breach(results(0.95, 0.899), {"recall": 0.9}, {})
    assert "collided is 0.1000, over 0" in breach(results(1), {}, {"collided": 0})
    assert "not measured" in breach(results(1, None), {"recall": 0.9}, {})
    assert "not measured" in breach(results(1), {"patch_recall": 0.9}, {})


@pytest.mark.parametrize(
    ("success", "grey", "words"), [(0, 0, "too weak"), (0.3, 0.4, "too weak"), (0.9, 0.8, "occlusion")]
)
def test_a_patch_that_does_little_more_than_a_square_is_said_to(success, grey, words):
    assert words in beside_control(success, "grey", grey)[0]
    assert beside_control(0.9, "grey", 0.1) == []
