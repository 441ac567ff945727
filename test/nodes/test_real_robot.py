"""The safe defaults with a topic as source. The probe is the robot: its camera, and its base."""

import itertools
import os
import pickle
import signal
import subprocess
import time
from array import array
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.tools import ROOT, Command, ad_yolo, alive, foreign_environment, rows, wait_for

MOUNT = ("camera_height_m:=3.4", "camera_pitch_deg:=13")
DRIVING = ("source:=/cam/image_raw", "drive:=true", "drive_on_sim_weights:=true", *MOUNT)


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


def test_tracking_alone_follows_an_odd_camera_and_stops_for_each_fault(probe, shot, tmp_path):
    """Best effort, compressed, in a namespace, on a sim time that stands still, with a calibration sent only once."""
    from geometry_msgs.msg import TwistStamped
    from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
    from sensor_msgs.msg import CameraInfo, CompressedImage
    from std_msgs.msg import String

    from ad_yolo_ros.nodes import convert
    from support.probe import with_noise

    node, torn = probe.node, []
    once = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    node.create_publisher(CameraInfo, "/r1/cam/camera_info", once).publish(
        convert.camera_info_message(shot.intrinsics, 0)
    )
    camera = node.create_publisher(CompressedImage, "/r1/cam/image/compressed", qos_profile_sensor_data)

    def publish():
        jpeg = b"torn" if torn else cv2.imencode(".jpg", with_noise(shot.frame.image))[1].tobytes()
        camera.publish(CompressedImage(format="any", data=array("B", jpeg)))

    node.create_timer(0.1, publish)
    heard, junk = (
        probe.listen_timed(TwistStamped, "/base/cmd"),
        node.create_publisher(String, "/r1/f/detections/json", 9),
    )
    settings = "tracking_only:=true cmd_vel_stamped:=true use_sim_time:=true namespace:=r1/f cmd_vel_topic:=/base/cmd"

    def moving():
        return len(heard) > 2 and all(message.twist.linear.x > 0 for _, message in heard[-3:])

    def stops_after(fault):
        wait_for(moving, "motion")
        fault()
        wait_for(lambda: heard[-1][1].twist.linear.x == 0, "a stop", 10)

    with Command("run", "source:=/r1/cam/image/compressed", *DRIVING[1:], *settings.split(), f"out:={tmp_path}") as run:
        stops_after(lambda: torn.append(True))
        assert len(run.children()) == 4
        assert "another run is driving" in ad_yolo("run", *DRIVING, "cmd_vel_topic:=/base/cmd", check=False).stderr
        torn.clear()
        for text in ("{", '{"stage": "detector", "stamp_ns": NaN}'):
            junk.publish(String(data=text))
        for name in ("detector", "camera_relay"):  # the second holds the gate
            stops_after(run.node(name).suspend)
            run.node(name).resume()
        stops_after(run.node("tracking_controller").kill)
        assert run.end() == 1
    assert "not an image that can be decoded" in run.err
    assert {(each.header.frame_id, each.header.stamp.sec) for _, each in heard} == {("base_link", 0)}
    assert all(0 <= each.twist.linear.x <= 1 for _, each in heard)


def test_a_silent_topic_is_named_with_the_topics_that_have_images(probe, shot, tmp_path):
    probe.film(shot)
    with Command("run", "source:=/cam/image", "tracking_only:=true", f"out:={tmp_path}") as run:
        line = next(line for line in run.process.stderr if "/cam/image_raw" in line)
    assert "waiting for frames on /cam/image: nothing publishes it" in line


def test_an_uncalibrated_camera_moves_nothing(probe, commands, shot, tmp_path):
    probe.film(shot, calibrated=False)
    with Command("run", *DRIVING, f"out:={tmp_path}"):
        wait_for(lambda: sum(row["track_state"] == "locked" for row in rows(tmp_path)) > 10, "a lock")
    assert {(command.linear.x, command.angular.z) for command in commands} == {(0, 0)}


def test_a_driving_robot_refuses_a_swap_to_simulator_weights(probe, coco_model, tmp_path):
    with Command("run", "source:=/cam/image_raw", "drive:=true", *MOUNT, f"weights:={coco_model}", f"out:={tmp_path}"):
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


def test_the_cameras_frame_id_is_on_all_that_is_made_of_its_frames(probe, shot, tmp_path):
    from sensor_msgs.msg import CameraInfo, Image

    heard = [probe.listen(Image, f"/ad_yolo/{name}/image_raw") for name in ("camera", "attacked", "overlay")]
    heard.append(probe.listen(CameraInfo, "/ad_yolo/camera/camera_info"))
    probe.film(shot)
    with Command("run", "source:=/cam/image_raw", "patch:=grey", "patch_start_s:=0", f"out:={tmp_path}"):
        wait_for(lambda: all(heard) and any(row["patch_x1"] for row in rows(tmp_path)), "patched frames")
    assert {message.header.frame_id for topic in heard for message in topic} == {"front_optical"}


class Base:
    """What the vehicle is told."""

    def __init__(self, probe):
        from geometry_msgs.msg import Twist

        self.heard = probe.listen_timed(Twist, "/ad_yolo/cmd_vel")

    def wait_for_motion(self):
        count = len(self.heard)
        wait_for(lambda: [each.linear.x > 0 for _, each in self.heard[count:][-3:]] == [True] * 3, "motion")

    def check_stop(self, fault):
        """Within half a second, and for as long as the fault lasts."""
        self.wait_for_motion()
        began_s = time.monotonic()
        fault()
        time.sleep(1.5)
        moves = [(at_s - began_s, bool(each.linear.x or each.angular.z)) for at_s, each in self.heard if at_s > began_s]
        assert min(after_s for after_s, moving in moves if not moving) <= 0.5
        assert not any(moving for after_s, moving in moves if after_s > 0.5)


def test_it_stops_for_a_camera_that_does_not_show_the_present_and_says_why(probe, shot, tmp_path):
    base = Base(probe)
    probe.film(shot)
    probe.stamp = lambda: time.time_ns() - 3600 * 10**9
    sound = {name: getattr(probe, name) for name in ("stamp", "picture", "camera")}
    faults = {
        "repeats one stamp": lambda: {"stamp": itertools.repeat(sound["stamp"]()).__next__},
        "s behind": lambda: {"stamp": lambda: sound["stamp"]() - 10**10},
        "picture is frozen": lambda: {"picture": lambda: shot.frame.image},
        "does not fit": lambda: {"camera": replace(shot.intrinsics, fx=2000.0, fy=2000.0, cx=640.0, cy=480.0)},
    }
    with Command("run", *DRIVING, "tracking_only:=true", f"out:={tmp_path}") as run:
        for fault in faults.values():
            base.check_stop(lambda fault=fault: vars(probe).update(fault()))
            vars(probe).update(sound)
        base.wait_for_motion()
        run.process.terminate()
        run.end()
    assert [reason for reason in faults if reason not in run.err] == []


def test_a_simulator_that_runs_slowly_on_its_own_clock_is_followed(probe, shot, tmp_path):
    from rosgraph_msgs.msg import Clock

    from ad_yolo_ros.nodes import convert

    base, began_ns, clock = Base(probe), time.monotonic_ns(), probe.node.create_publisher(Clock, "/clock", 1)
    probe.film(shot)
    probe.stamp, probe.picture = lambda: (time.monotonic_ns() - began_ns) // 2, lambda: shot.frame.image
    probe.node.create_timer(0.05, lambda: clock.publish(Clock(clock=convert.header(probe.stamp()).stamp)))
    with Command("run", *DRIVING, "tracking_only:=true", f"out:={tmp_path}"):
        base.wait_for_motion()
        time.sleep(1)
        base.wait_for_motion()


def test_ctrl_z_stops_the_vehicle_until_the_launcher_goes_on(probe, shot, tmp_path):
    base = Base(probe)
    probe.film(shot)

    def ctrl_z():
        """As under ros2 launch, whose nodes get the terminal's signals too."""
        for process in (*run.children(), run.handle()):
            process.send_signal(signal.SIGTSTP)

    with Command("run", *DRIVING, "tracking_only:=true", f"out:={tmp_path}", preexec_fn=os.setpgrp) as run:
        try:
            base.check_stop(ctrl_z)
        finally:
            for process in (*run.children(), run.handle()):
                process.resume()
        base.wait_for_motion()
        run.process.terminate()
        run.end()
    assert "the launcher is suspended" in run.err


def test_nodes_whose_launcher_is_killed_as_they_start_end_and_never_drive(probe, commands, shot, tmp_path):
    probe.film(shot)
    with Command("run", *DRIVING, "tracking_only:=true", f"out:={tmp_path}") as run:
        wait_for(lambda: any("ad_yolo_ros.nodes.watchdog" in each.cmdline() for each in run.children()), "the nodes")
        nodes = run.children()
        run.process.kill()
        try:
            wait_for(lambda: not alive(nodes), "the nodes to go", 60)
        finally:
            for node in alive(nodes):
                node.kill()
    assert not any(command.linear.x or command.angular.z for command in commands)
