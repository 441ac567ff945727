import pytest
import yaml

from ad_yolo_ros.cli.arguments import as_flags, given
from ad_yolo_ros.cli.main import build_parser, main
from ad_yolo_ros.config.grid import campaign_combinations
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.core.errors import UserError
from support.tools import summary


def from_words(words):
    return campaign_combinations(given(build_parser().parse_args(as_flags(["campaign", *words]))))


@pytest.mark.parametrize(
    ("values", "scenarios", "onsets"),
    [
        ({"seed": 107, "duration_s": 10}, SCENARIOS, [0.5, 8]),
        ({"source": "Builtin"}, SCENARIOS, [0.5, 8]),
        ({"scenario": "car-moving", "patch_start_s": 0.5}, ["car-moving"], [0.5]),
        ({"scenario": ["car-moving", "drone-static"], "patch_start_s": [0, 3]}, ["car-moving", "drone-static"], [0, 3]),
        ({"vehicle_kind": "multirotor"}, ["drone-static", "drone-moving"], [0.5, 8]),
        ({"vehicle_kind": "car", "weights": ["baseline", "kgat"]}, ["car-moving"], [0.5, 8]),
        ({"source": "airsim://127.0.0.1:1", "attack": ["none", "blur"]}, ["drone-moving"], [0.5, 8]),
    ],
)
def test_a_setting_means_the_same_however_it_is_given(tmp_path, values, scenarios, onsets):
    pairs = [(name, each) for name, value in values.items() for each in (value if isinstance(value, list) else [value])]
    (tmp_path / "flat.yaml").write_text(yaml.safe_dump(values))
    (tmp_path / "ros.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
    expected = campaign_combinations(values)
    assert {(each.scenario, each.patch_start_s) for each in expected} == {(a, b) for a in scenarios for b in onsets}
    for words in (
        [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", str(value))],
        [f"{name}:={value}" for name, value in pairs],
        ["--params-file", str(tmp_path / "flat.yaml")],
        [f"params_file:={tmp_path / 'ros.yaml'}"],
    ):
        assert [each.but(params_file="") for each in from_words(words)] == expected


@pytest.mark.parametrize(("text", "seed"), [("seed: 7", 7), ("rate_hz: 10", 1000)])
def test_record_takes_its_seed_from_a_file_and_keeps_its_scenarios(tmp_path, monkeypatch, text, seed):
    asked = []
    monkeypatch.setattr("ad_yolo_ros.training.record.record", lambda scenarios, *_: asked.extend(scenarios))
    (tmp_path / "a.yaml").write_text(text)
    assert main(["record", "--params-file", str(tmp_path / "a.yaml")]) == 0
    assert [(each.scenario, each.seed) for each in asked] == [(name, seed) for name in SCENARIOS]


def test_beside_an_attack_none_is_clean():
    found = campaign_combinations({"weights": "baseline", "attack": ["none", "pgd"]})
    assert {(each.attack, each.patch) for each in found} == {("none", "none"), ("pgd", "none")}


def test_a_gate_is_refused_where_weights_would_get_no_patch_unasked():
    values = {"weights": ["baseline", "mine.onnx"]}
    with pytest.raises(UserError, match=r"'mine\.onnx'.*--patch none"):
        campaign_combinations(values, gated=True)
    for threat in ({"patch": "none"}, {"patch": "grey"}, {"attack": "blur"}):
        assert campaign_combinations(values | threat, gated=True)


def test_a_threat_runs_from_both_onsets_and_a_clean_run_once_and_one_that_never_comes_fails_the_gate(tmp_path, capsys):
    words = "--patch none grey --scenario drone-static --rounds 1 --duration-s 1 --workers 1 --fail-under 0"
    assert main(["campaign", *words.split(), "--out", str(tmp_path)]) == 1
    found = [(each["patch"], each["patch_start_s"], each["recall"] is None) for each in summary(tmp_path)["results"]]
    assert found == [("none", None, False), ("grey", 0.5, False), ("grey", 8, True)]
    assert "never applied in 1 of 1 rounds" in capsys.readouterr().err
