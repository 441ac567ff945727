"""The environment of a run's nodes: how frames travel, and how far discovery reaches."""

from __future__ import annotations

import os
import random
import shutil
from pathlib import Path

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.folders import shipped

SHARED_MEMORY = Path("/dev/shm")
SEGMENTS_MB = 55
"""What five nodes take with `config/fastdds.xml`."""
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
DDS_SETTINGS = (PROFILE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS", "ROS_DISCOVERY_SERVER")
RANGE, LOCALHOST_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"
REUSE_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_ARENA_MAX": "2",
}
"""Otherwise glibc hands a frame's buffers back to the kernel, and the next frame pays for each page again."""


def shared_memory_mb() -> int:
    return shutil.disk_usage(SHARED_MEMORY).free >> 20 if SHARED_MEMORY.is_dir() else 0


def own_dds_settings() -> str:
    """The name of what the user has set, if anything. Fast DDS also reads a profile from the working folder."""
    local = "DEFAULT_FASTRTPS_PROFILES.xml"
    return next((name for name in DDS_SETTINGS if os.environ.get(name)), local if Path(local).is_file() else "")


def shipped_profile(lan: bool = False) -> dict[str, str]:
    return {PROFILE: str(shipped("config") / ("fastdds-lan.xml" if lan else "fastdds.xml"))}


def _is_humble() -> bool:
    return os.environ.get("ROS_DISTRO") == "humble"


def loopback_discovery() -> dict[str, str]:
    return {LOCALHOST_ONLY: "1"} if _is_humble() else {RANGE: "LOCALHOST"}


def _chosen_range() -> str:
    """Empty unless the user set one. Sourcing a ROS install exports its default, which is nobody's choice."""
    if os.environ.get(LOCALHOST_ONLY) == "1":
        return "LOCALHOST"
    chosen = "" if _is_humble() else os.environ.get(RANGE, "")
    return "" if chosen == "SUBNET" and os.environ.get("ROS_DISTRO") else chosen


def node_environment(settings: Settings) -> dict[str, str]:
    """A run stays on loopback, unless its source is a topic or the user has asked for the network."""
    environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    environment |= {name: value for name, value in REUSE_MEMORY.items() if name not in os.environ}
    chosen = _chosen_range()
    lan = chosen not in ("LOCALHOST", "OFF") if chosen else settings.lan or settings.source_kind == "topic"
    if not lan and not chosen:
        environment |= loopback_discovery()
    has_peers = bool(os.environ.get("ROS_STATIC_PEERS")) and not _is_humble()
    return environment if own_dds_settings() else environment | shipped_profile(lan or has_peers)


def keep_to_itself() -> None:
    """Whatever else runs here or on the network, the nodes that this process starts from now on do not meet it."""
    for name in ("ROS_STATIC_PEERS", *DDS_SETTINGS):
        os.environ.pop(name, None)
    os.environ.update(loopback_discovery(), ROS_DOMAIN_ID=str(random.randint(60, 100)))
