"""The thermal camera, and pixel attacks as a user runs them."""

import json

import cv2
import numpy as np
import pytest

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.report.evaluation import VARIED, cautions
from ad_yolo_ros.runner import demo
from support.tools import YOLO_SIM, ad_yolo, rows, summary


def contrast(image, box):
    """The mean grey in a box, against that of the rest of a box twice as large."""
    inner, outer = (
        image[max(0, round(b.y1)) : round(b.y2), max(0, round(b.x1)) : round(b.x2), 0].astype(float)
        for b in (box, Box.around(*box.centre, 2 * box.width, 2 * box.height))
    )
    return abs(inner.mean() - (outer.sum() - inner.sum()) / (outer.size - inner.size))


def first_shot(bridge, **given):
    bridge.start_round(parse({"camera": "thermal"} | given))
    return bridge.capture_paused()


def test_a_simulated_car_stands_out_as_much_as_a_real_one(data, simulator):
    pictures = (example.load() for example in LabelledSet(data / "hit-uav").split("train")[::8])
    low, high = np.percentile(
        [contrast(im, o.box) for im, objects in pictures for o in objects if o.is_a("car")], (25, 75)
    )
    with Bridge(simulator.address, parse({})) as bridge:
        # As in HIT-UAV, the drone looks down on the ground: a cold sky would take up most of the grey levels.
        views = [{"scenario": each} | ({} if each == "car-moving" else {"camera_pitch_deg": 20}) for each in SCENARIOS]
        shots = [first_shot(bridge, seed=200 + n, **views[n % 3]) for n in range(9)]
        again = first_shot(bridge, seed=200, **views[0])
    assert low <= np.median([contrast(shot.frame.image, shot.truth.box) for shot in shots]) <= high
    assert all(is_grey(shot.frame.image) for shot in shots)
    assert np.array_equal(again.frame.image, shots[0].frame.image)


def test_a_thermal_image_leaves_the_colour_one_as_it_was(simulator):
    with Bridge(simulator.address, parse({})) as bridge:
        before, _, after = (first_shot(bridge, camera=camera) for camera in ("rgb", "thermal", "rgb"))
    assert np.array_equal(before.frame.image, after.frame.image)
    assert before.truth == after.truth


def test_in_unreals_airsim_the_classes_get_the_temperatures(simulator):
    with Bridge(simulator.address, parse({})) as bridge:
        bridge.start_round(parse({"camera": "thermal"}))
        bridge.airsim.is_builtin = False
        shot = bridge.capture_paused()
    x1, y1, x2, y2 = map(int, shot.truth.box)
    assert is_grey(shot.frame.image)
    assert np.median(shot.frame.image[y1:y2, x1:x2]) > np.median(shot.frame.image) + 30


def test_pgd_in_the_loop_is_scored_beside_noise(tmp_path):
    options = "--scenario drone-moving --rounds 1 --duration-s 0.8 --attack-steps 12 --weights baseline --workers 1"
    ad_yolo("campaign", *options.split(), "--patch-start-s", 0.5, "--attack", "hide", "random", "--out", tmp_path)
    attacked, noisy = summary(tmp_path)["results"]
    assert (attacked["attack"], attacked["patch"], attacked["patch_coverage"], attacked["clean_recall"]) == (
        "hide",
        "none",
        1,
        1,
    )
    assert attacked["recall"] < noisy["recall"] == 1
    assert [row["patched"] for row in rows(next(tmp_path.glob("rounds/1-*")))] == list("00000111")


def test_in_the_thermal_demo_pgd_blinds_the_baseline_and_not_kgat(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "DURATION_S", 1.0)
    demo.demo({"out": str(tmp_path)}, thermal=True)
    runs = [summary(tmp_path / name) for name in ("clean", "attacked", "defended")]
    assert [(run["recall"], run["patch_coverage"]) for run in runs] == [(1, None), (0, 1), (1, 1)]
    assert {run["settings"]["camera"] for run in runs} == {"thermal"}
    assert "weights kgat, attack hide" in (tmp_path / "report.html").read_text()


def test_evaluate_reports_each_attack_the_worst_and_a_control(small_set, tmp_path):
    options = "--weights baseline --images 2 --attack cls loc mtd blur --attack-steps 1 3 --out"
    ad_yolo("evaluate", "--data", small_set, *options.split(), tmp_path)
    found = {(each["attack"], each["attack_steps"]): each["map50"] for each in summary(tmp_path)["results"]}
    assert {attack for attack, _ in found} == {"none", "cls", "loc", "mtd", "random", "blur", "worst"}
    assert len(found) == 10
    assert found["worst", None] <= found["cls", 3] < found["random", None] - 0.1
    assert "By steps" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("later", "flagged"), [(0.309, False), (0.32, True), (0.1, False)])
def test_a_rise_of_more_than_a_point_is_flagged(later, flagged):
    row = dict.fromkeys(VARIED, "none") | {"attack": "cls", "budget": 8}
    notes = cautions([row | {"attack_steps": 10, "map50": 0.3}, row | {"attack_steps": 50, "map50": later}])
    assert ["2.0 points higher than with steps 10" in note for note in notes] == [True] * flagged


def test_a_table_trains_and_scores_each_method_on_a_saved_split(small_set, tmp_path):
    options = "--method standard cwat+kgat --attack cls blur --steps 1 --batch 2 --attack-steps 1"
    command = [
        "table",
        "--data",
        small_set,
        "--weights",
        YOLO_SIM,
        *options.split(),
        "--images",
        1,
        "--select-on",
        1,
        "--input-size",
        "128x96",
    ]
    done = ad_yolo(*command, "--out", tmp_path)
    assert done.stdout.splitlines()[3].split() == ["model", "method", "clean", "cls", "random", "blur", "mean"]
    found = {each["attack"]: each["map50"] for each in summary(tmp_path)["results"] if each["method"] == "cwat+kgat"}
    assert found["mean"] == pytest.approx((found["none"] + found["cls"] + found["blur"]) / 3)
    assert json.loads((tmp_path / "model-cwat+kgat-0/recipe.json").read_text())["kgat"] == "on"
    split = json.loads((tmp_path / "split.json").read_text())
    assert all("/val/" in name for name in split["test"])
    assert not set(split["val"]) & set(split["train"])


def test_a_block_patch_is_one_cold_piece_with_clear_parts(small_set, tmp_path):
    options = "--weights baseline --block cold --steps 2 --batch 1 --out"
    ad_yolo("patch", "--data", small_set, *options.split(), tmp_path / "block.png")
    image = np.full((60, 60, 3), 200, np.uint8)
    paste(image, load_patch(str(tmp_path / "block.png")).layers, Box(0, 0, 60, 60))
    assert dict(zip(*np.unique(image[..., 0], return_counts=True), strict=True)) == {0: 1800, 200: 1800}
    assert cv2.connectedComponents((image[..., 0] == 0).astype(np.uint8), connectivity=4)[0] == 2


def test_a_patch_for_grey_pictures_has_no_colour_that_the_camera_would_lose(data, tmp_path):
    options = "--weights thermal-baseline --steps 2 --batch 1 --size 8 --out"
    ad_yolo("patch", "--data", data / "hit-uav", *options.split(), tmp_path / "grey.png")
    pixels = load_patch(str(tmp_path / "grey.png")).pixels
    assert is_grey(pixels)
    assert pixels.std() > 10
