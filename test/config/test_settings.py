from pathlib import Path

import pytest

from ad_yolo_ros.cli.reference import reference
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from support.tools import ROOT


def test_with_no_arguments_the_simulator_runs_the_defence_under_its_own_patch():
    settings = parse({})
    assert (settings.source, settings.weights, settings.patch, settings.namespace) == (
        "builtin",
        "ad-yolo-plus",
        "ad-yolo-plus",
        "ad_yolo",
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"camera": "Thermal"}, ("kgat", "thermal", "kgat")),
        ({"weights": "thermal-baseline"}, ("thermal-baseline", "thermal", "thermal-baseline")),
        ({"weights": "kgat", "attack": "hide"}, ("kgat", "thermal", "none")),
        ({"weights": "kgat", "camera": "rgb"}, ("kgat", "rgb", "kgat")),
        ({"weights": "own.onnx", "camera": "thermal"}, ("own.onnx", "thermal", "none")),
    ],
)
def test_camera_and_shipped_weights_follow_each_other(given, expected):
    settings = parse(given)
    assert (settings.weights, settings.camera, settings.patch) == expected


@pytest.mark.parametrize("source", ["airsim://127.0.0.1:41451", "/cam/image_raw", "drive.mp4"])
def test_any_other_source_has_no_patch(source):
    assert parse({"source": source}).patch == "none"


@pytest.mark.parametrize("source", ["/cam/image_raw", "drive.mp4"])
def test_a_topic_or_a_file_does_not_drive(source):
    assert not parse({"source": source}).drive


def test_a_missing_file_in_a_real_folder_is_not_taken_for_a_topic(tmp_path):
    assert parse({"source": str(tmp_path / "frames")}).source_kind == "file"


def test_arguments_win_over_a_ros_parameter_file(tmp_path):
    file = tmp_path / "p.yaml"
    file.write_bytes(
        b"\xef\xbb\xbf/**:\r\n  ros__parameters:\r\n    Distance_M: 10\r\n    seed: 3\r\n    "
        b"route: [[0, 1], [2, 3]]\r\n"
    )
    settings = parse({"params_file": str(file), "seed": "4"})
    assert (settings.distance_m, settings.seed, settings.route) == (10.0, 4, "0,1;2,3")


def test_the_shipped_neighborhood_parameters_load():
    assert parse({"params_file": str(ROOT / "config/neighborhood.yaml")}).address == ("127.0.0.1", 41451)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"wieghts": "x"}, "did you mean 'weights'"),
        ({"patch_ratio": "30"}, "patch_ratio:=30"),
        ({"distance_m": "nan"}, "distance_m"),
        ({"route": "1,2;3"}, "2 numbers"),
        ({"scenario": "boat"}, "car-moving"),
        ({"params_file": "absent.yaml"}, "absent.yaml"),
    ],
)
def test_a_bad_setting_is_named(given, words):
    with pytest.raises(UserError, match=words):
        parse(given)


def test_the_reference_is_what_the_declarations_give():
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == reference(), "run make docs"


def test_a_shipped_model_is_named_in_any_case():
    settings = parse({"weights": "Baseline", "distance_m": "10"})
    assert (settings.weights, settings.patch, settings.distance_m) == ("baseline", "baseline", 10.0)


def test_a_value_means_the_same_from_a_file_a_flag_and_python(tmp_path):
    (tmp_path / "p.yaml").write_text("seed: 010\nframes: 10:20\ntarget: [car, truck]\ntruth: gt.txt")
    typed = parse({"seed": "010", "frames": "10:20", "target": "car,truck", "truth": "gt.txt"})
    assert parse({"params_file": tmp_path / "p.yaml"}).but(params_file="").model_dump() == typed.model_dump()
    assert parse({"seed": 10, "frames": "10:20", "target": ["car", "truck"], "truth": Path("gt.txt")}) == typed
