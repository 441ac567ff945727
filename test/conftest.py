import importlib.util
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

import ad_yolo_ros  # noqa: F401  (turns telemetry off before any test imports a runtime)
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.loop.transport import loopback_discovery
from support.gpu import Pretence
from support.tools import ROOT, Simulator, ad_yolo, need, run

_cache = tempfile.TemporaryDirectory()
os.environ.update(loopback_discovery(), ROS_DOMAIN_ID=str(random.randint(20, 59)), XDG_CACHE_HOME=_cache.name)
os.environ.update(YOLO_CONFIG_DIR=_cache.name, FASTRTPS_DEFAULT_PROFILES_FILE=str(ROOT / "config/fastdds.xml"))
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # Humble always checks the types of message fields
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "ros" in item.fixturenames:
            item.add_marker("live")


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


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository of the working tree, so that changes are tested before they are committed."""
    need((ROOT / ".git").exists(), "a git checkout")
    folder = tmp_path_factory.mktemp("source") / "ad_yolo_ros"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "test"],
    ):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture
def gpu(tmp_path):
    return Pretence(tmp_path)


@pytest.fixture(scope="session")
def int8_weights(tmp_path_factory):
    from ad_yolo_ros.detect.parity import BUILTIN_FRAMES

    path = tmp_path_factory.mktemp("int8") / "baseline-int8.onnx"
    ad_yolo("export", "--weights", "baseline", "--int8", "--data", BUILTIN_FRAMES, cwd=path.parent)
    return path


@pytest.fixture
def simulator():
    with Simulator() as running:
        yield running


@pytest.fixture(scope="session")
def shot():
    """The first frame of a round: the target is 20 m ahead."""
    settings = parse({"scenario": "drone-moving", "seed": 200})
    with Simulator() as running, Bridge(running.address, settings) as bridge:
        bridge.start_round(settings)
        return bridge.capture_paused()


@pytest.fixture(scope="session")
def small_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded") / "set"
    ad_yolo("record", "--rounds", 3, "--views", 6, "seed:=300", "--out", folder)
    return folder
