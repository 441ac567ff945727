import json
import math
import subprocess

import numpy as np
import pytest

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.airsim.rpc import CallRefused, Rpc
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.core.frames import Command
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.metrics.outcomes import outcome_of
from support.dialects import Dialect
from support.tools import ROOT, Simulator, foreign_environment


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [shape(value[0])]
    return "number" if type(value) in (int, float) else type(value).__name__


@pytest.mark.parametrize(("scenario", "kind"), [("drone-moving", "multirotor"), ("car-moving", "car")])
def test_the_stock_client_moves_and_sees_and_its_requests_match_ours(peer_python, tmp_path, scenario, kind):
    with Simulator(scenario) as simulator, Dialect(simulator.address) as theirs, Dialect(simulator.address) as ours:
        command = [
            peer_python,
            ROOT / "test/peers/fly_stock_client.py",
            str(theirs.address[1]),
            kind,
            tmp_path / "image.npy",
        ]
        done = subprocess.run(command, capture_output=True, text=True, env=foreign_environment(), timeout=120)
        assert done.returncode == 0, done.stderr
        settings = parse({"scenario": scenario, "route": "150,0;190,0"})
        with Bridge(ours.address, settings) as bridge:
            same_view = bridge.airsim.pictures(0)[0].image
            bridge.start_round(settings)
            bridge.drive(Command(1.0))
            bridge.capture_paused()
    seen = json.loads(done.stdout.splitlines()[-1])
    assert math.hypot(*seen["position"][:2]) > 1
    assert (seen["png"], seen["fov"], seen["collided"]) == ("PNG", 40, False)
    if kind == "car":
        assert seen["speed"] > 2
    else:
        assert (seen["landed_state"], seen["position"][2]) == (1, pytest.approx(-4, abs=0.4))
    assert same_view.std() > 10
    assert (np.load(tmp_path / "image.npy") == same_view).all()

    their_calls, our_calls = (
        {name: list(map(shape, arguments)) for name, arguments in s.requests} for s in (theirs, ours)
    )
    shared = their_calls.keys() & our_calls.keys()
    assert shared >= {
        "simGetImages",
        "simSetCameraPose",
        "simSetObjectPose",
        "simSetVehiclePose",
        "simSetSegmentationObjectID",
    }
    assert shared & {"setCarControls", "moveByVelocityZBodyFrame"}
    assert {name: our_calls[name] for name in shared} == {name: their_calls[name] for name in shared}


def test_a_bad_call_gets_an_error_and_the_server_goes_on(simulator):
    rpc = Rpc(simulator.address)
    for call in (
        ("noSuchCall",),
        ("ping", 1),
        ("__init__", 1),
        ("simGetVehiclePose", "Ghost"),
        ("simSetObjectPose", "TargetCar", [], True),
    ):
        with pytest.raises(CallRefused):
            rpc.call(*call)
    assert rpc.call("ping") is True
    rpc.close()


def test_a_seed_fixes_the_world_and_another_changes_it(simulator):
    shots = []
    with Bridge(simulator.address, parse({})) as bridge:
        for seed in (5, 6, 5):
            bridge.start_round(parse({"seed": seed}))
            shots.append(bridge.capture_paused())
        kinds = {name.partition("_")[0] for name in bridge.airsim.objects()}
    assert (shots[0].frame.image == shots[2].frame.image).all()
    assert np.abs(shots[0].frame.image.astype(int) - shots[1].frame.image).mean() > 10
    assert kinds >= {"Car", "Truck", "Person", "Clutter", "Building"}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_stock_coco_model_finds_the_target(simulator, coco_model, scenario):
    """With the default camera: at the start of a round, on the way in, and mostly at the set distance."""
    detector, found = Detector(coco_model, parse({})), []
    with Bridge(simulator.address, parse({})) as bridge:
        for seed in range(400, 412):
            bridge.set_scene(parse({"scenario": scenario, "seed": seed}))
            for distance_m in np.array([2, 1.4, 1, 1, 1]) * parse({}).distance_m:
                target = bridge.target_pose()
                bridge.put_camera(
                    target.x - distance_m * math.cos(target.yaw),
                    target.y - distance_m * math.sin(target.yaw),
                    target.yaw,
                )
                shot = bridge.capture_paused()
                if shot.truth.in_view:
                    found.append(outcome_of(detector.detect(shot.frame.image), shot.truth.box, "car")[0] == "detected")
                bridge.airsim.step(4.0)
    assert len(found) >= 50
    assert np.mean(found) >= 0.7
