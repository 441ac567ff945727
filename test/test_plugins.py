"""The package in `examples/`, once it is installed, and plug-ins that go wrong."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

import ad_yolo_ros
from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.weights import weights_file
from ad_yolo_ros.models.checkpoint import read_checkpoint
from support.tools import Command, ad_yolo, rows, summary, wait_for

PLUG_INS = {"attack": "stripes", "defence": "mirror", "controller": "turn"}
pytestmark = pytest.mark.usefixtures("examples")


def check_run(folder):
    """The stripes were on the car, the mirror ran, and the follower turned but never moved."""
    found = [row for row in rows(folder) if row["cmd_forward_mps"]]
    assert summary(folder)["models"][0]["defence"] == "mirror"
    assert any(row["patched"] == "1" for row in found)
    assert {float(row["cmd_forward_mps"]) for row in found} == {0}
    assert any(float(row["cmd_yaw_rps"]) for row in found)


def test_they_work_on_a_campaigns_workers_started_by_a_plain_script_and_in_replay(tmp_path):
    given = PLUG_INS | {"attack": "ad_yolo_examples.attack:Stripes", "scenario": "drone-moving", "patch_start_s": 0}
    script = f"import ad_yolo_ros\nad_yolo_ros.campaign(rounds=2, workers=2, duration_s=1, out='out', **{given})"
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=300)
    folders = list(tmp_path.glob("out/rounds/*"))
    assert len(folders) == 2
    for folder in folders:
        check_run(folder)
    result = ad_yolo_ros.replay(CHECK_FRAMES, out=tmp_path / "replay", **PLUG_INS)
    assert (result.threat_applied, list(result.controls)) == (True, ["grey", "noise"])


def test_they_work_live(ros, tmp_path):
    given = PLUG_INS | {"defence": "ad_yolo_examples.defence:Mirror"}
    ad_yolo("run", *(f"{name}:={value}" for name, value in given.items()), "duration_s:=2", f"out:={tmp_path}")
    assert summary(tmp_path)["models"][0]["defence"] == given["defence"]
    assert any(row["patched"] == "1" for row in rows(tmp_path))
    assert {row["cmd_forward_mps"] for row in rows(tmp_path)} <= {"0.0", ""}


def test_a_model_learns_by_a_method_with_kgat_and_its_export_needs_no_plug_in(small_set, tmp_path, monkeypatch):
    from ad_yolo_ros.training.command import train

    recipe = Recipe("noisy", (str(small_set),), model="one-grid", steps=3, batch=2, crop=96, kgat="on")
    folder = train(recipe, tmp_path / "trained")
    assert len((folder / "kgat.csv").read_text().splitlines()) == 4
    monkeypatch.delenv("PYTHONPATH")
    ad_yolo("replay", CHECK_FRAMES / "1.jpg", "--weights", folder / "model.onnx", "--out", tmp_path / "run")
    done = ad_yolo("export", "--weights", folder / "model.pt", "--out", tmp_path / "again.onnx", check=False)
    assert "unknown model 'one-grid'" in done.stderr


@pytest.mark.parametrize(
    ("setting", "name", "cause"),
    [
        ("defence", "RaisingDefence", "ZeroDivisionError"),
        ("defence", "EndlessBox", "inf"),
        ("defence", "NoAnswer", "TypeError"),
        ("defence", "Greedy", "no subclass of ad_yolo_ros.Defence"),
        ("defence", "Missing", "AttributeError"),
        ("attack", "WrongShape", r"\(3, 3\)"),
        ("attack", "DrawsOnTheFrame", "read-only"),
        ("controller", "NanController", "nan"),
    ],
)
def test_one_that_raises_or_returns_nonsense_ends_the_run_with_its_name(setting, name, cause, tmp_path):
    with pytest.raises(UserError, match=f"{setting} 'support.faulty:{name}' failed: .*{cause}"):
        ad_yolo_ros.replay(CHECK_FRAMES, out=tmp_path, controls=False, **{setting: f"support.faulty:{name}"})


def test_live_the_vehicle_then_stops(probe, tmp_path, monkeypatch):
    from geometry_msgs.msg import Twist

    monkeypatch.setenv("FAULT_FROM_FRAME", "15")
    speeds = []
    probe.node.create_subscription(Twist, "/faulty/cmd_vel", lambda message: speeds.append(message.linear.x), 100)
    with Command("run", "controller:=support.faulty:NanController", "namespace:=faulty", f"out:={tmp_path}") as run:
        assert run.end() == 1
    assert "controller 'support.faulty:NanController' failed" in run.err
    wait_for(lambda: 1.0 in speeds and speeds[-1] == 0, "a stop after it had moved", 5)


def test_an_attack_is_held_to_its_epsilon_whatever_it_returns():
    from support.faulty import Greedy

    image = np.full((8, 8, 3), (10, 100, 254), np.uint8)
    assert threat_of(parse({"attack": Greedy, "budget": 3})).perturbed(image, [], 1)[0, 0].tolist() == [13, 103, 255]


def test_the_clean_pass_has_a_defence_of_its_own_that_never_saw_the_patch(tmp_path):
    from support.faulty import Remembers

    result = ad_yolo_ros.campaign(
        defence=Remembers,
        patch="grey",
        patch_start_s=0.3,
        duration_s=1,
        rounds=1,
        scenario="drone-static",
        out=tmp_path,
    )
    (cell,) = result.results
    assert (cell.recall, cell.clean_recall, cell.attack_success_rate) == (0, 1, 1)


def test_a_file_cannot_name_code_to_run(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    for text in ("defence: trap:Trap", "defence: [none, 'trap:Trap']", "/**: {ros__parameters: {attack: 'trap:Trap'}}"):
        (tmp_path / "p.yaml").write_text(text)
        with pytest.raises(UserError, match="may not name code"):
            ad_yolo_ros.campaign(params_file=tmp_path / "p.yaml")
    with pytest.raises(UserError, match="may not name code"):
        parse({"controller": "trap:Trap"}, trusted=False)
    graph = onnx.load(weights_file("baseline"))
    graph.metadata_props.add(key="layout", value="trap:Trap")
    onnx.save(graph, tmp_path / "trap.onnx")
    torch.save({"ad_yolo_ros.model": {"name": "trap:Trap"}, "format": 2, "names": ["car"]}, tmp_path / "trap.pt")
    for read in (lambda: read_model(str(tmp_path / "trap.onnx")), lambda: read_checkpoint(tmp_path / "trap.pt")):
        with pytest.raises(UserError, match="may not name code"):
            read()
    assert "trap" not in sys.modules
