"""Real rclpy processes around a simulator."""

import itertools
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ad_yolo_ros.airsim.client import AirSim
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.checkpoint import read_checkpoint
from support.dialects import Dialect
from support.tools import ROOT, Command, Simulator, ad_yolo, alive, rows, summary, wait_for

pytestmark = pytest.mark.usefixtures("ros")


def wait_for_rows(folder, count, **cells):
    """Until `count` more rows with these cells have been written."""
    start = len(rows(folder))
    wait_for(
        lambda: sum(all(row[k] == v for k, v in cells.items()) for row in rows(folder)[start:]) >= count,
        f"rows with {cells}",
    )


def test_weights_swap_and_the_patch_switches_while_frames_flow(probe, tmp_path):
    from sensor_msgs.msg import Image
    from std_msgs.msg import Bool, String

    out, broken = tmp_path / "run", tmp_path / "broken.onnx"
    broken.write_bytes(b"not a model")
    network = read_checkpoint(ROOT / "models/yolo-sim/model.pt")
    alerts, found = probe.listen(Bool, "/ad_yolo/patch_alert"), probe.listen(String, "/ad_yolo/detections/json")
    with Command("run", "weights:=baseline", "scenario:=drone-static", "duration_s:=0", f"out:={out}") as run:
        wait_for_rows(out, 3, attack_success="1")
        assert not any(alert.data for alert in alerts)
        refusal = probe.set("/ad_yolo/detector", "weights", str(broken))
        assert not refusal.successful
        assert "not a valid ONNX model" in refusal.reason
        assert not probe.set("/ad_yolo/detector", "threshold", 0.01).successful
        wait_for_rows(out, 3, weights="baseline")
        assert probe.set("/ad_yolo/detector", "weights", "ad-yolo-plus").successful
        wait_for_rows(out, 5, weights="ad-yolo-plus", attack_success="0", patch_detected="1")
        for name, size in (("small", (128, 160)), ("large", (352, 448))):
            network.input_size = size
            network.export(tmp_path / f"{name}.onnx", "")
        both = [probe.ask("/ad_yolo/detector", "weights", str(tmp_path / f"{n}.onnx")) for n in ("small", "large")]
        assert all(wait_for(lambda each=each: each.result(), "an answer").results[0].successful for each in both)
        wait_for_rows(out, 2, weights=str(tmp_path / "large.onnx"))
        network.names = ["boat", "ship", "swimmer"]
        network.export(tmp_path / "boats.onnx", "")
        assert "no class 'car'" in probe.set("/ad_yolo/detector", "weights", str(tmp_path / "boats.onnx")).reason
        overlays = probe.listen(Image, "/ad_yolo/overlay/image_raw")
        assert probe.set("/ad_yolo/patch_attacker", "enabled", False).successful
        wait_for_rows(out, 3, attacker_on="0", patch_x1="")
        wait_for(lambda: overlays, "an overlay")
        children = run.children()
        run.process.send_signal(signal.SIGINT)
        assert run.end() == 130
    assert alive(children) == []
    assert any(alert.data for alert in alerts)
    assert json.loads(found[-1].data)["format"] == 1
    table, result = rows(out), summary(out)
    assert [int(row["frame"]) for row in table] == list(range(1, result["frames"] + 1))
    hashes = [row["weights_sha256"] for row in table if row["outcome"] != "dropped"]
    in_turn = [name for name, _ in itertools.groupby(row["weights"] for row in table if row["outcome"] != "dropped")]
    assert (in_turn[:2], in_turn[-1], len(set(in_turn))) == (
        ["baseline", "ad-yolo-plus"],
        str(tmp_path / "large.onnx"),
        len(in_turn),
    )
    assert list(dict.fromkeys(hashes)) == [read_model(name).sha256 for name in in_turn]
    assert result["ended"] == "interrupted"
    assert not (out / "ended.txt").exists()  # no node crashed on its way out
    assert (out / "report.html").exists()


def test_frames_go_on_while_an_engine_is_built_and_ctrl_c_ends_a_build(probe, gpu, int8_weights):
    out, hold = gpu.folder / "run", gpu.folder / "hold"
    arguments = "weights:=baseline", "patch:=none", "duration_s:=0", "rate_hz:=4", f"out:={out}"
    with Command("run", *arguments, env=gpu.environment(hold=str(hold))) as run, ThreadPoolExecutor() as pool:
        wait_for_rows(out, 2, weights="baseline")
        hold.touch()
        swap = pool.submit(probe.set, "/ad_yolo/detector", "weights", "ad-yolo-plus")
        wait_for(lambda: gpu.calls().count("build") == 2, "the build")
        wait_for_rows(out, 12, weights="baseline")
        assert not swap.done()
        hold.unlink()
        assert swap.result().successful
        wait_for_rows(out, 2, weights="ad-yolo-plus")
        hold.touch()
        probe.ask("/ad_yolo/detector", "weights", str(int8_weights))
        wait_for(lambda: gpu.calls().count("build") == 3, "the build")
        children = run.children()
        run.process.send_signal(signal.SIGINT)
        assert run.end() == 130
    assert (alive(children), len(gpu.engines()), (out / "ended.txt").exists()) == ([], 2, False)
    assert "(tensorrt, fp16)" in run.out
    assert [(model["runtime"], model["precision"]) for model in summary(out)["models"]] == [("tensorrt", "fp16")] * 2


def test_weights_that_fail_only_in_the_node_end_the_run_with_their_reason(gpu):
    (gpu.folder / "junk.engine").write_text("junk")
    done = gpu.ad_yolo("run", "weights:=junk.engine", "class_names:=car", check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "detector: weights 'junk.engine' do not run on tensorrt: it is damaged" in line


def test_a_node_that_dies_ends_the_run_with_its_reason(tmp_path):
    with Command("run", "duration_s:=0", f"out:={tmp_path}") as run:
        wait_for_rows(tmp_path, 3)
        children = run.children()
        run.node("detector").kill()
        assert run.end() == 1
    assert run.err == "ad-yolo: node detector was killed by signal 9\n"
    assert summary(tmp_path)["ended"] == "node detector was killed by signal 9"
    assert alive(children) == []


@pytest.mark.parametrize("fault", ["killed", "full"])
def test_a_logger_that_is_killed_or_out_of_room_leaves_whole_rows_for_a_report(tmp_path, fault):
    with Command("run", "patch:=none", "duration_s:=0", f"out:={tmp_path}") as run:
        wait_for_rows(tmp_path, 6)
        logger, room = run.node("attack_logger"), (tmp_path / "frames.csv").stat().st_size + 1000
        logger.kill() if fault == "killed" else logger.rlimit(psutil.RLIMIT_FSIZE, (room, room))
        assert run.end() == 1
    (line,) = run.err.splitlines()
    assert {"killed": "attack_logger was killed by signal 9", "full": "is full"}[fault] in line
    assert all(None not in row.values() for row in rows(tmp_path))
    assert "ended early" in ad_yolo("report", tmp_path).stdout
    assert (summary(tmp_path)["frames"], summary(tmp_path)["recall"]) == (len(rows(tmp_path)), 1)


def test_nothing_outlives_a_launcher_that_is_killed(tmp_path):
    with Command("run", "duration_s:=0", f"out:={tmp_path}") as run:
        wait_for_rows(tmp_path, 3)
        children = run.children()
        run.process.kill()
        wait_for(lambda: not alive(children), "the nodes to go", 30)
    assert summary(tmp_path)["frames"] >= 3


def test_a_second_run_gets_topics_of_its_own(tmp_path):
    with Command("run", "patch:=none", "duration_s:=0", "rate_hz:=4", f"out:={tmp_path / 'first'}"):
        wait_for_rows(tmp_path / "first", 1)
        ad_yolo(
            "run", "weights:=baseline", "duration_s:=2", "rate_hz:=4", "record:=true", f"out:={tmp_path / 'second'}"
        )
    assert [summary(tmp_path / name)["settings"]["namespace"] for name in ("first", "second")] == [
        "ad_yolo",
        "ad_yolo_2",
    ]
    assert [[model["weights"] for model in summary(tmp_path / name)["models"]] for name in ("first", "second")] == [
        ["ad-yolo-plus"],
        ["baseline"],
    ]
    ad_yolo("replay", tmp_path / "second/bag", "--weights", "baseline", "--out", tmp_path / "replayed")
    assert summary(tmp_path / "replayed")["frames"] == summary(tmp_path / "second")["frames"]
    assert summary(tmp_path / "replayed")["recall"] == 1


def test_the_bridge_outlasts_empty_frames_and_a_restart(tmp_path):
    with Simulator() as first, Dialect(first.address, empty_every=5, disguise=False) as server:  # noqa: SIM117
        with Command("run", f"source:={server.url}", "duration_s:=0", f"out:={tmp_path}") as run:
            wait_for_rows(tmp_path, 10, outcome="detected")
            first.process.kill()
            first.process.wait()
            with Simulator(port=first.address[1]):
                wait_for_rows(tmp_path, 30, outcome="detected", track_state="locked")
                run.process.terminate()
                run.end()
    stamps = [int(row["stamp_ns"]) for row in rows(tmp_path)]
    assert stamps == sorted(set(stamps))
    assert "the simulator is back" in run.err
    assert max(float(row["gap_s"] or 0) for row in rows(tmp_path)) > 0.5
    assert any("No frames came" in note for note in summary(tmp_path)["cautions"])


@pytest.mark.parametrize("fault", ["controller hangs", "gate hangs", "gate dies", "ctrl-c"])
def test_a_car_that_keeps_its_last_throttle_is_braked(tmp_path, fault):
    with (
        Simulator("car-moving") as simulator,
        Dialect(simulator.address, disguise=False) as server,
        Command("run", f"source:={server.url}", "scenario:=car-moving", "duration_s:=0", f"out:={tmp_path}") as run,
    ):
        airsim, controller = (
            AirSim(simulator.address),
            wait_for(lambda: rows(tmp_path) and run.node("tracking_controller"), "frames"),
        )
        wait_for(lambda: airsim.car_speed_mps() > 2, "the car to move")
        if fault == "ctrl-c":
            assert "another run is using" in ad_yolo("run", f"source:={server.url}", check=False).stderr
        {
            "controller hangs": controller.suspend,
            "gate hangs": run.node("airsim_bridge").suspend,
            "gate dies": run.node("airsim_bridge").kill,
            "ctrl-c": run.process.terminate,
        }[fault]()
        wait_for(lambda: airsim.car_speed_mps() == 0, "the car to stop", 20)
        wait_for(lambda: airsim.has_control() == fault.endswith("hangs"), "control to be released", 20)
        last_controls = [arguments[0] for name, arguments in server.requests if name == "setCarControls"][-1]
        if fault.endswith("hangs"):
            controller.resume()
            run.node("airsim_bridge").resume()
    assert (last_controls["throttle"], last_controls["brake"]) == (0, 1)


def test_a_file_plays_through_the_nodes_and_never_drives(probe, small_set, tmp_path):
    from geometry_msgs.msg import Twist, TwistStamped

    commands, requests = probe.listen(Twist, "/ad_yolo/cmd_vel"), probe.listen(TwistStamped, "/ad_yolo/cmd_request")
    ad_yolo("run", f"source:={small_set / 'images/train'}", "rate_hz:=4", f"out:={tmp_path}")
    assert (summary(tmp_path)["frames"], summary(tmp_path)["ended"], commands) == (12, "finished", [])
    assert requests


def test_a_decal_and_an_input_defence_run_live(tmp_path):
    settings = "weights:=baseline", "placement:=decal", "defence:=lgs", "scenario:=car-moving", "rate_hz:=5"
    done = ad_yolo("run", *settings, "duration_s:=3", f"out:={tmp_path}")
    assert "behind lgs" in done.stdout
    result = summary(tmp_path)
    assert (result["patch_coverage"], result["locator"]) == (1, None)
    assert result["counted"]["attack_success_rate"] > 0
