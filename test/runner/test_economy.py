"""No work twice, no copy of a frame, and threads and transport as the user would want them."""

import shutil
import time

import numpy as np
import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.predictor import Predictor
from ad_yolo_ros.evaluation.replay import replay
from ad_yolo_ros.runner.dds import DDS_SETTINGS, PROFILE, node_environment
from ad_yolo_ros.runner.description import thread_budget
from support.tools import rows


@pytest.mark.parametrize(
    ("given", "runs"),
    [({"patch": "none"}, 1), ({"patch": "baseline"}, 4), ({"patch": "baseline", "locator_weights": "ad-yolo-plus"}, 5)],
)
def test_replay_runs_each_model_once_on_each_picture_and_charges_every_stage_for_it(monkeypatch, tmp_path, given, runs):
    """With a patch there are four pictures: clean, patched, grey and noise."""
    calls, find = [], Predictor.__call__

    def counted(self, *arguments):
        calls.append(self)
        time.sleep(0.05)
        return find(self, *arguments)

    monkeypatch.setattr(Predictor, "__call__", counted)
    replay(parse(given | {"weights": "baseline", "source": str(CHECK_FRAMES / "1.jpg"), "out": str(tmp_path)}))
    assert len(calls) == runs
    for folder in (tmp_path, *tmp_path.glob("controls/*")):
        (row,) = rows(folder)
        assert min(float(row["attacker_ms"]), float(row["detector_ms"]), float(row["latency_ms"]) / 2) >= 50


def test_frames_before_a_broken_one_are_scored_in_order(tmp_path):
    frames = shutil.copytree(CHECK_FRAMES, tmp_path / "frames")
    (frames / "7.jpg").write_text("broken")
    with pytest.raises(UserError, match=r"7\.jpg"):
        replay(parse({"source": str(frames), "out": str(tmp_path / "run")}))
    assert [row["frame"] for row in rows(tmp_path / "run")] == list("123456")


def test_a_received_frame_is_the_messages_own_memory(ros):
    from ad_yolo_ros.nodes import convert

    message = convert.image_message(Frame(1, np.zeros((48, 64, 3), np.uint8)))
    assert np.shares_memory(convert.frame_of(message).image, np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize(
    ("given", "cores", "threads"),
    [({}, 2, 1), ({}, 8, 3), ({"patch": "none"}, 8, 6), ({"source": "/cam/image"}, 6, 2), ({}, 64, 8)],
)
def test_the_models_share_the_cores_that_the_other_nodes_leave(given, cores, threads):
    assert thread_budget(parse(given), cores) == threads


@pytest.mark.parametrize("own", [*DDS_SETTINGS, "DEFAULT_FASTRTPS_PROFILES.xml"])
def test_the_shared_memory_profile_gives_way_to_the_users_own(monkeypatch, tmp_path, own):
    monkeypatch.chdir(tmp_path)
    for name in DDS_SETTINGS:
        monkeypatch.delenv(name, raising=False)
    assert node_environment(parse({}))[PROFILE].endswith("config/fastdds.xml")
    monkeypatch.setenv(own, "theirs") if own in DDS_SETTINGS else (tmp_path / own).touch()
    assert PROFILE not in node_environment(parse({}))
