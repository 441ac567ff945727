"""The package as a user installs it: outside the checkout, with no training extra."""

import os
import re
import sys
from pathlib import Path

from ad_yolo_ros import __version__
from support.tools import ROOT, run, summary


def install(folder, requirement):
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    run(sys.executable, "-m", "uv", "pip", "install", "--python", folder / "venv/bin/python", requirement, cwd=folder)
    packages = {path.name for path in folder.glob("venv/lib/*/site-packages/*")}
    assert not packages & {"torch", "ultralytics"}
    return folder / "venv/bin/ad-yolo"


def assert_the_demo_tells_its_story(folder, driver):
    clean, attacked, defended = runs = [summary(folder / name) for name in ("clean", "attacked", "defended")]
    assert {(each["driver"], each["ended"]) for each in runs} == {(driver, "finished")}
    assert min(clean["track_kept"], defended["track_kept"], defended["verified_rate"]) >= 0.9
    assert defended["certified_recall"] >= 0.8
    assert attacked["track_kept"] <= 0.3
    assert attacked["attack_success_rate"] >= 0.7
    page = (folder / "report.html").read_text()
    assert page.count("data:image/webp") == 3
    assert not re.search(r'(src|href)="(https?:)?//', page)


def test_the_demo_runs_live_from_a_wheel(ros, source, tmp_path):
    run(sys.executable, "-m", "build", "--installer", "uv", "--outdir", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    run(install(tmp_path, f"{wheel}[ros]"), "demo", "--out", "demo", cwd=tmp_path)
    assert_the_demo_tells_its_story(tmp_path / "demo", "live")


def test_from_a_git_url_with_no_ros_and_no_openvino_the_demo_runs_in_lockstep_and_says_so(
    source, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # where a sourced ROS would be
    command = install(tmp_path, f"git+file://{source}")
    run(sys.executable, "-m", "uv", "pip", "uninstall", "--python", tmp_path / "venv/bin/python", "openvino")
    assert "lockstep" in run(command, "demo", "--out", "demo", cwd=tmp_path)
    assert_the_demo_tells_its_story(tmp_path / "demo", "lockstep")
    assert summary(tmp_path / "demo/clean")["models"][0]["runtime"] == "onnxruntime"


def test_colcon_builds_it_and_the_install_finds_its_models(source, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        tmp_path / "venv/bin/python",
        "colcon-ros",
        "colcon-recursive-crawl",
        cwd=tmp_path,
    )
    run(tmp_path / "venv/bin/colcon", "build", "--base-paths", source, cwd=tmp_path)
    prefix = tmp_path / "install/ad_yolo_ros"
    assert (prefix / "share/ament_index/resource_index/packages/ad_yolo_ros").exists()
    assert (prefix / "share/ad_yolo_ros/launch/tracking_attack.launch.py").exists()
    assert os.access(prefix / "lib/ad_yolo_ros/ad-yolo", os.X_OK)
    code = "from ad_yolo_ros.detect.model_file import read_model; print(read_model('baseline').path)"
    assert Path(
        run("sh", "-c", f'. install/setup.sh && "{sys.executable}" -c "{code}"', cwd=tmp_path).strip()
    ).is_relative_to(prefix)


def test_each_model_fits_in_ten_megabytes_with_all_its_files():
    for folder in ("baseline", "ad-yolo-plus"):
        files = {path.name: path.stat().st_size for path in (ROOT / "models" / folder).iterdir()}
        assert files.keys() >= {"model.onnx", "model.pt", "patch.png", "README.md"}
        assert sum(files.values()) <= 10_000_000


def test_there_is_one_version():
    assert f"<version>{__version__}</version>" in (ROOT / "package.xml").read_text()
    assert f'version="{__version__}"' in (ROOT / "setup.py").read_text()
