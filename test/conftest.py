import importlib.util
import os
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

import ad_yolo_ros  # noqa: F401  (turns telemetry off before any test imports a runtime)
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.loop.description import loopback_discovery
from support.tools import ROOT, Simulator, ad_yolo, need

_cache = tempfile.TemporaryDirectory()
os.environ.update(loopback_discovery(), ROS_DOMAIN_ID=str(random.randint(20, 59)), XDG_CACHE_HOME=_cache.name)
os.environ.update(YOLO_CONFIG_DIR=_cache.name, FASTRTPS_DEFAULT_PROFILES_FILE=str(ROOT / "config/fastdds.xml"))
os.environ.pop("ROS_STATIC_PEERS", None)
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("AD_YOLO_TEST_DATA", ROOT.parent / "shared/data"))
    need(folder.is_dir(), "the public test data; set AD_YOLO_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def coco_model(data):
    return str(data / "models/yolov5n-coco.onnx")


@pytest.fixture(scope="session")
def ros():
    need(importlib.util.find_spec("rclpy"), "rclpy")


@pytest.fixture
def probe(ros):
    from support.probe import Probe

    with Probe() as node:
        yield node


@pytest.fixture(scope="session")
def peer_python():
    python = ROOT / ".venv-peers/bin/python"
    need(python.exists(), "the airsim and cv_bridge environment that `make test` builds")
    return python


@pytest.fixture
def simulator():
    with Simulator() as running:
        yield running


@pytest.fixture(scope="session")
def shot():
    """The first frame of a round: the target is 16 m ahead."""
    settings = parse({"scenario": "drone-moving", "seed": 200})
    with Simulator() as running, Bridge(running.address, settings) as bridge:
        bridge.start_round(settings)
        return bridge.capture_paused()


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded") / "set"
    ad_yolo("record", "--rounds", 3, "--views", 6, "seed:=300", "--out", folder)
    return folder
