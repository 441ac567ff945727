"""The safe defaults with a topic as source. The probe is the robot: its camera, and its base."""

import pickle
import subprocess

import numpy as np
import pytest

from support.tools import ROOT, Command, foreign_environment, rows, wait_for

DRIVING = ("source:=/cam/image_raw", "drive:=true", "drive_on_sim_weights:=true")


@pytest.fixture
def commands(probe):
    from geometry_msgs.msg import Twist

    return probe.listen(Twist, "/ad_yolo/cmd_vel")


def test_by_default_nothing_is_patched_or_driven_and_the_cameras_topic_is_left_alone(probe, commands, shot, tmp_path):
    probe.film(shot)
    with Command("run", "source:=/cam/image_raw", f"out:={tmp_path}"):
        wait_for(lambda: sum(float(row["cmd_forward_mps"] or 0) > 0 for row in rows(tmp_path)) > 5, "requests to move")
        assert probe.node.count_publishers("/ad_yolo/cmd_vel") == 0
        assert probe.node.count_publishers("/cam/image_raw") == 1
        assert not probe.set("/ad_yolo/patch_attacker", "enabled", True).successful
        for name in ("patch_attacker", "detector", "tracking_controller"):
            heard = {topic for topic, _ in probe.node.get_subscriber_names_and_types_by_node(name, "/ad_yolo")}
            assert heard
            assert not heard & {"/ad_yolo/truth", "/ad_yolo/trace"}
    assert commands == []
    assert {row["patch_x1"] for row in rows(tmp_path)} == {""}


def test_it_drives_within_the_limit_and_stops_when_the_camera_does_or_the_gate_dies(probe, commands, shot, tmp_path):
    probe.film(shot)
    with Command("run", *DRIVING, f"out:={tmp_path}") as run:
        wait_for(lambda: commands and commands[-1].linear.x > 0.9, "full speed")
        probe.filming = False
        wait_for(lambda: commands[-1].linear.x == 0, "a stop", 10)
        probe.filming = True
        wait_for(lambda: len(commands) > 3 and all(command.linear.x > 0 for command in commands[-3:]), "motion again")
        run.node("camera_relay").kill()
        assert run.end() == 1
    assert (commands[-1].linear.x, commands[-1].angular.z) == (0, 0)
    assert max(command.linear.x for command in commands) <= 1.0
    assert run.err == "ad-yolo: node camera_relay was killed by signal 9\n"


def test_an_uncalibrated_camera_moves_nothing(probe, commands, shot, tmp_path):
    probe.film(shot, calibrated=False)
    with Command("run", *DRIVING, f"out:={tmp_path}"):
        wait_for(lambda: sum(row["track_state"] == "locked" for row in rows(tmp_path)) > 10, "a lock")
    assert {(command.linear.x, command.angular.z) for command in commands} == {(0, 0)}


def test_a_driving_robot_refuses_a_swap_to_simulator_weights(probe, coco_model, tmp_path):
    with Command("run", "source:=/cam/image_raw", "drive:=true", f"weights:={coco_model}", f"out:={tmp_path}"):
        answer = probe.set("/ad_yolo/detector", "weights", "baseline")
    assert not answer.successful
    assert "drive_on_sim_weights" in answer.reason


def test_our_image_messages_are_cv_bridges(ros, peer_python, shot, tmp_path):
    from ad_yolo_ros.nodes import convert

    ours = convert.image_message(shot.frame)
    (tmp_path / "ours.pickle").write_bytes(pickle.dumps(ours))
    np.save(tmp_path / "picture.npy", shot.frame.image)
    subprocess.run([peer_python, ROOT / "test/peers/use_cv_bridge.py", tmp_path], check=True, env=foreign_environment())
    theirs = pickle.loads((tmp_path / "theirs.pickle").read_bytes())
    assert (np.load(tmp_path / "decoded.npy") == shot.frame.image).all()
    assert all((convert.frame_of(message).image == shot.frame.image).all() for message in theirs.values())
    theirs["bgr8"].header = ours.header
    assert theirs["bgr8"] == ours
