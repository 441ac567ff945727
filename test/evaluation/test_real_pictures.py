"""What the shipped colour models do on footage that they have not trained on."""

import pytest

from ad_yolo_ros.attacks.patch.files import patch_of
from ad_yolo_ros.config.settings import parse
from support.tools import ad_yolo, rows, summary


def evaluated(data, folder, *options):
    ad_yolo("evaluate", "--target", "vehicle", "--data", data, "--out", folder, *options)
    return summary(folder)["results"]


@pytest.mark.parametrize(("name", "least"), [("street-photos", 0.87), ("elevated-traffic", 0.92)])
def test_they_find_real_vehicles_and_raise_few_alerts(data, tmp_path, name, least):
    plain, hardened = evaluated(
        data / "vehicles" / name, tmp_path, "--weights", "baseline", "ad-yolo-plus", "--min-px", 12
    )
    assert min(plain["target_ap50"], hardened["target_ap50"]) >= least
    assert hardened["false_alert_rate"] < 0.01


def test_replay_with_no_options_finds_a_car_in_a_dashcam_clip_and_raises_no_alert(data, tmp_path):
    ad_yolo("replay", data / "video/test_video.mp4", "--out", tmp_path)
    assert {(row["outcome"], row["false_alert"]) for row in rows(tmp_path)} == {("detected", "0")}


def test_the_shipped_patch_hides_real_vehicles_from_the_baseline_alone(data, tmp_path):
    options = "--weights", "baseline", "ad-yolo-plus", "--patch", "baseline", "--min-px", 40
    results = {
        (each["weights"], each["patch"]): each
        for each in evaluated(data / "vehicles/street-photos", tmp_path, *options)
    }
    assert results["baseline", "baseline"]["attack_success_rate"] >= 0.75
    assert all(results["baseline", square]["attack_success_rate"] <= 0.2 for square in ("grey", "noise"))
    assert min(results["ad-yolo-plus", "baseline"][name] for name in ("target_ap50", "patch_ap50")) >= 0.85


def test_a_shipped_patchs_name_means_the_set_that_was_made_for_such_pictures(data, small_set):
    sources = "builtin", small_set, data / "vehicles/street-photos", data / "video/test_video.mp4"
    names = [patch_of(parse({"source": str(each), "patch": "baseline"})).path.name for each in sources]
    assert names == ["patch-simulator.png"] * 2 + ["patch.png"] * 2
