"""`make jetson`, on this machine's architecture, over the NumPy and OpenCV versions that JetPack 6 has."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from ad_yolo_ros.detect.identify import CHECK_FRAMES
from support.tools import ROOT, foreign_environment, need, rows, run, summary

SYSTEM = ("numpy==1.21.5", "opencv-python-headless==4.8.0.74")
UV_PIP = (sys.executable, "-m", "uv", "pip")


def pins(text):
    return set(re.findall(r"^[\w.-]+==\S+", text, re.MULTILINE))


def test_the_list_is_whole_and_has_wheels_for_aarch64(tmp_path):
    (tmp_path / "system.txt").write_text(SYSTEM[0])
    resolved = run(
        *UV_PIP, "compile", ROOT / "config/jetson.txt", "--override", tmp_path / "system.txt", "--only-binary", ":all:",
        "--python-version", "3.10", "--python-platform", "aarch64-manylinux_2_35",
    )  # fmt: skip
    assert pins(resolved) == pins((ROOT / "config/jetson.txt").read_text()) | {SYSTEM[0]}


@pytest.fixture
def python310():
    found = os.environ.get("AD_YOLO_PYTHON310") or shutil.which("python3.10")
    need(
        found and not subprocess.run([found, "-V"], capture_output=True).returncode,
        "Python 3.10; set AD_YOLO_PYTHON310",
    )
    return found


def test_it_runs_on_the_systems_numpy_and_opencv_and_leaves_them_alone(python310, source, tmp_path):
    """The user's site folder stands in for the system's: a virtual environment sees both in the same way."""
    system = tmp_path / "system/lib/python3.10/site-packages"
    run(*UV_PIP, "install", "--python", python310, "--target", system, *SYSTEM)
    shutil.rmtree(next(system.glob("opencv*.dist-info")))  # JetPack's comes from apt, and pip does not know of it
    before = sorted(system.rglob("*"))
    environment = foreign_environment(
        PYTHONUSERBASE=str(tmp_path / "system"), PYTHONDONTWRITEBYTECODE="1", PYTHONPATH=""
    )
    checkout = shutil.copytree(source, tmp_path / "checkout")
    assert "runtime:=auto" in run("make", "jetson", f"PYTHON={python310}", cwd=checkout, env=environment)
    assert sorted(system.rglob("*")) == before
    own = {path.name.lower() for path in checkout.glob(".venv/lib/*/site-packages/*")}
    assert not own & {"numpy", "cv2", "torch"}

    environment |= {"PYTHONPATH": str(ROOT / "test/doubles"), "XDG_CACHE_HOME": str(tmp_path), "PRETEND": "{}"}
    ad_yolo, there = checkout / ".venv/bin/ad-yolo", {"cwd": tmp_path, "env": environment}
    run(ad_yolo, "replay", CHECK_FRAMES, "--patch", "baseline", "--record", "--out", "run", **there)
    result = summary(tmp_path / "run")
    assert (result["versions"]["numpy"], result["models"][0]["runtime"]) == ("1.21.5", "tensorrt")
    first = rows(tmp_path / "run")[0]  # the frames are unrelated, so the locator loses its car after this one
    assert (first["patched"], first["outcome"]) == ("1", "detected")
    assert "(int8): mAP50" in run(ad_yolo, "export", "--int8", "--data", "run/bag", **there)
    short = "--rounds", 1, "--duration-s", 1, "--scenario", "car-moving", "--patch", "none", "--runtime", "onnxruntime"
    run(ad_yolo, "campaign", *short, "--out", "campaign", **there)
    assert summary(tmp_path / "campaign")["results"][0]["recall"] == 1
