"""What this machine has, and what to install for what it lacks."""

from __future__ import annotations

import importlib
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.machine import cores, cpu_name
from ad_yolo_ros.detect.runtimes import ON_CPU, choose_runtime, installed, obstacle
from ad_yolo_ros.runner.dds import SEGMENTS_MB, SHARED_MEMORY, own_dds_settings, shared_memory_mb

TEGRA = Path("/etc/nv_tegra_release")


@dataclass(frozen=True)
class Finding:
    topic: str
    present: bool
    text: str


def examine(settings: Settings) -> list[Finding]:
    """It connects to nothing but an AirSim that `source` names."""
    findings = [
        Finding("Machine", True, f"{cpu_name()}, {cores()} cores, Python {platform.python_version()}"),
        *_ros(),
        _shared_memory(),
        _gpu(),
        *map(_runtime, ("tensorrt", *ON_CPU, "torch")),
        Finding("runtime:=auto", True, f"takes {choose_runtime('auto')}"),
    ]
    return [*findings, _airsim(settings)] if settings.source_kind == "airsim" else findings


def _module(topic: str, module: str, remedy: str) -> Finding:
    return Finding(topic, installed(module), "installed" if installed(module) else remedy)


def _ros() -> list[Finding]:
    remedy = "source your ROS 2 install, or pip install '.[ros]' in the checkout; replay and campaign need neither"
    try:
        middleware = importlib.import_module("rclpy.utilities").get_rmw_implementation_identifier()
    except (ImportError, RuntimeError) as error:
        return [Finding("ROS 2", False, f"{one_line(error, 120)}; {remedy}")]
    distribution = os.environ.get("ROS_DISTRO")
    return [
        Finding("ROS 2", True, f"rclpy from {distribution or 'wheels'}, on {middleware}"),
        _module("ros2 launch", "ros2launch", "it comes with a ROS 2 install; ad-yolo run takes the same arguments"),
        _module(
            "vision_msgs",
            "vision_msgs",
            f"apt install ros-{distribution or 'jazzy'}-vision-msgs; until then there is only detections/json",
        ),
    ]


def _shared_memory() -> Finding:
    free_mb = shared_memory_mb()
    if own := own_dds_settings():
        return Finding(
            "Shared memory",
            True,
            f"{free_mb} MB free in {SHARED_MEMORY}; your {own} decides its use, and whether a run stays on loopback",
        )
    if free_mb < SEGMENTS_MB:
        cause = f"{free_mb} MB free in {SHARED_MEMORY}, and a run needs {SEGMENTS_MB}; for Docker, add --shm-size=256m"
        return Finding("Shared memory", False, cause)
    return Finding("Shared memory", True, f"{free_mb} MB free in {SHARED_MEMORY}; runs use config/fastdds.xml")


def _gpu() -> Finding:
    if installed("cuda.bindings"):
        try:
            from ad_yolo_ros.detect.backends.cuda import first_gpu

            gpu = first_gpu()
            driver = f"{gpu.driver // 1000}.{gpu.driver % 1000 // 10}"
            return Finding("GPU", True, f"{gpu.name}, compute capability {gpu.capability}, driver for CUDA {driver}")
        except (UserError, ImportError):
            pass  # the tensorrt row says why; the driver's own tool may still see a card
    if TEGRA.exists():
        return Finding("GPU", True, f"Jetson, {TEGRA.read_text().partition(',')[0].strip('# ')}")
    if tool := shutil.which("nvidia-smi"):
        done = subprocess.run([tool, "-L"], capture_output=True, text=True, check=False)
        return Finding("GPU", not done.returncode, (done.stdout + done.stderr).strip().partition("\n")[0])
    return Finding("GPU", False, "no NVIDIA GPU is visible; if there is one, install its driver")


def _runtime(name: str) -> Finding:
    if cause := obstacle(name):
        return Finding(name, False, cause)
    try:
        module = importlib.import_module(name)
    except (ImportError, OSError) as error:
        return Finding(name, False, f"it does not load ({one_line(error, 120)}); install it again for {sys.executable}")
    where = ("on the GPU" if module.cuda.is_available() else "on the CPU alone") if name == "torch" else ""
    return Finding(name, True, f"{module.__version__.partition('-')[0]} {where}".strip())


def _airsim(settings: Settings) -> Finding:
    try:
        with Bridge(settings.address, settings) as bridge:
            bridge.check()
            airsim = bridge.airsim
            kind = "the built-in simulator" if airsim.is_builtin else airsim.dialect.value
            return Finding("AirSim", True, f"{kind}, with vehicle '{airsim.vehicle}' and '{settings.target_object}'")
    except UserError as error:
        return Finding("AirSim", False, str(error))
