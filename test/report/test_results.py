import pytest

from ad_yolo_ros.evaluation.gates import campaign_breach, limits_of
from ad_yolo_ros.metrics.intervals import interval
from ad_yolo_ros.report.campaign import FIGURES, VARIED, worst_case
from ad_yolo_ros.report.verdict import beside_control


@pytest.mark.parametrize(
    ("wins", "rounds", "expected"),
    [(30, 30, (0.884, 1)), (5, 5, (0.478, 1)), (5, 10, (0.187, 0.813)), (0, 30, (0, 0.116))],
)
def test_on_rounds_won_or_lost_the_interval_is_clopper_and_pearsons(wins, rounds, expected):
    assert interval([1] * wins + [0] * (rounds - wins), is_rate=True) == pytest.approx(expected, abs=0.005)


def test_a_distance_has_an_interval_only_from_two_rounds():
    assert interval([7.0], is_rate=False) is None
    assert interval([7.0, 9.0], is_rate=False) == pytest.approx((7.05, 8.95), abs=0.03)


def result(patch="p", **figures):
    counted = {name: 2 * (figures.get(name) is not None) for name in FIGURES}
    usual = {"defence": "none", "placement": "target", "attack": "none", "budget": 8, "patch": patch}
    rounds = {"rounds": 2, "rounds_counted": counted, "rounds_threat_missed": 0}
    return dict.fromkeys((*VARIED, *FIGURES)) | usual | rounds | figures


def breach(results, under=(), over=()):
    return campaign_breach(results, limits_of(under, over))


def test_a_gate_judges_the_worst_result():
    results = [result("a", recall=0.95, collided=0.1), result("b", recall=0.9, collided=0)]
    assert breach(results, [("recall", 0.9)], [("collided", 0.1)]) == ""
    assert breach(results, [("recall", 0.96)]) == "recall is 0.9000, under 0.96 (patch b)"
    assert breach(results, over=[("collided", 0)]) == "collided is 0.1000, over 0 (patch a)"


@pytest.mark.parametrize("values", [(0.9, 0.1), (0.1, 0.9)])
def test_each_of_two_limits_on_one_figure_holds(values):
    limits = [("recall", value) for value in values]
    assert "under 0.9" in breach([result(recall=0.5)], under=limits)
    assert "over 0.1" in breach([result(recall=0.5)], over=limits)


@pytest.mark.parametrize("figure", FIGURES)
def test_a_gate_fails_where_one_combination_lacks_the_figure(figure):
    results = [result("a", **{figure: 0.5}), result("b")]
    assert "not measured" in breach(results, under=[(figure, 0)])
    assert "not measured" in breach(results, over=[(figure, 1)])


def test_a_gate_fails_where_one_round_lacks_the_figure_or_the_threat():
    assert "1 of 2 rounds" in breach([result(recall=1, rounds_counted={"recall": 1})], [("recall", 0.9)])
    assert "never applied" in breach([result(recall=1, rounds_threat_missed=1)], [("recall", 0.9)])


def test_the_verdict_quotes_the_stronger_onset_for_the_detector_and_the_weaker_for_the_attack():
    early, late = (result(patch_start_s=s, recall=r, attack_success_rate=1 - r) for s, r in ((0.5, 0.1), (8.0, 0.8)))
    assert "recall 10% (patch p, patch_start_s 0.5)" in worst_case([early, late])
    assert "succeeds in 20% of frames (patch p, patch_start_s 8.0)" in worst_case([early, late])


@pytest.mark.parametrize(
    ("success", "grey", "words"), [(0, 0, "too weak"), (0.3, 0.4, "too weak"), (0.9, 0.8, "occlusion")]
)
def test_a_patch_that_does_little_more_than_a_square_is_said_to(success, grey, words):
    assert words in beside_control(success, "grey", grey)[0]
    assert beside_control(0.9, "grey", 0.1) == []
