import importlib.util
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

import ad_yolo_ros  # noqa: F401  (turns telemetry off before any test imports a runtime)
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.runner.dds import loopback_discovery
from support.gpu import Pretence
from support.tools import ROOT, Simulator, ad_yolo, need, run

_cache = tempfile.TemporaryDirectory()
os.environ.update(loopback_discovery(), ROS_DOMAIN_ID=str(random.randint(20, 59)), XDG_CACHE_HOME=_cache.name)
os.environ.update(YOLO_CONFIG_DIR=_cache.name, FASTRTPS_DEFAULT_PROFILES_FILE=str(ROOT / "config/fastdds.xml"))
os.environ.pop("ROS_STATIC_PEERS", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of a thousand child processes would compile anew
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # Humble always checks the types of message fields
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "ros" in item.fixturenames:
            item.add_marker("live")


@pytest.fixture(autouse=True)
def one_thread():
    """The torch runtime and Ultralytics take every core for good, and the other worker needs its own."""
    yield
    if os.environ.get("OMP_NUM_THREADS") == "1" and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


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
    from ad_yolo_ros.detect.identify import CHECK_FRAMES

    path = tmp_path_factory.mktemp("int8") / "baseline-int8.onnx"
    ad_yolo("export", "--weights", "baseline", "--int8", "--data", CHECK_FRAMES, cwd=path.parent)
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


@pytest.fixture
def interrupt(monkeypatch):
    """Saves after every step, and presses Ctrl-C once, after the second."""
    from ad_yolo_ros.training import checkpointing

    reached, steps = checkpointing.Checkpointer.reached, []

    def reach(self, step):
        reached(self, step)
        steps.append(step)
        if steps == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpointing, "EVERY_S", 0)
    monkeypatch.setattr(checkpointing.Checkpointer, "reached", reach)
    return steps


@pytest.fixture(scope="session")
def tiny_hub_models(tmp_path_factory):
    """Folders as `save_pretrained` writes them, of two small transformers with random weights."""
    import torch
    import transformers as library

    torch.manual_seed(0)
    folder, names = tmp_path_factory.mktemp("hub"), {"id2label": dict(enumerate(["car", "truck", "person"]))}
    stages = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4, "layer_type": "basic"}
    small = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 20, **names}
    small |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
    detr = library.DetrConfig(backbone_config=library.ResNetConfig(**stages, out_indices=[4]), init_std=0.2, **small)
    rtdetr = library.RTDetrConfig(
        backbone_config=library.RTDetrResNetConfig(**stages, out_indices=[2, 3, 4]), encoder_in_channels=[16, 16, 32],
        encoder_hidden_dim=32, decoder_in_channels=[32] * 3, initializer_range=0.1, **small,
    )  # fmt: skip
    for name, config, processor in (
        ("detr", detr, library.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})),
        ("rtdetr", rtdetr, library.RTDetrImageProcessor(size={"height": 128, "width": 128})),
    ):
        library.AutoModelForObjectDetection.from_config(config).save_pretrained(folder / name)
        processor.save_pretrained(folder / name)
    return {name: folder / name for name in ("detr", "rtdetr")}


@pytest.fixture(scope="session")
def examples_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    package = shutil.copytree(ROOT / "examples", folder / "source")
    run(sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--target", folder / "site", package)
    return folder / "site"


@pytest.fixture
def examples(examples_site, monkeypatch):
    """The package in `examples/` is installed, here and in child processes, as are the plug-ins of `support`."""
    monkeypatch.syspath_prepend(examples_site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (examples_site, ROOT / "test"))))
    monkeypatch.setenv("AD_YOLO_PLUGINS", "")
