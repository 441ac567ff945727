"""The environment of a run's nodes: how frames travel, and how far discovery reaches."""

from __future__ import annotations

import os
import random
import shutil
from pathlib import Path

from ad_yolo_ros.core.folders import shipped
from ad_yolo_ros.core.settings import Settings

SHARED_MEMORY = Path("/dev/shm")
SEGMENTS_MB = 55
"""What five nodes take with `config/fastdds.xml`."""
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"
DDS_SETTINGS = (PROFILE, "FASTDDS_DEFAULT_PROFILES_FILE", "FASTDDS_BUILTIN_TRANSPORTS", "ROS_DISCOVERY_SERVER")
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


def shipped_profile() -> dict[str, str]:
    return {PROFILE: str(shipped("config") / "fastdds.xml")}


def loopback_discovery() -> dict[str, str]:
    return (
        {"ROS_LOCALHOST_ONLY": "1"}
        if os.environ.get("ROS_DISTRO") == "humble"
        else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    )


def node_environment(settings: Settings) -> dict[str, str]:
    """Only a topic as source asks for the network. Otherwise discovery stays on loopback, unless the user set it."""
    environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    environment |= {name: value for name, value in REUSE_MEMORY.items() if name not in os.environ}
    if not own_dds_settings():
        environment |= shipped_profile()
    if (
        settings.source_kind != "topic"
        and not {"ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"} & os.environ.keys()
    ):
        environment |= loopback_discovery()
    return environment


def keep_to_itself() -> None:
    """Whatever else runs here or on the network, the nodes that this process starts from now on do not meet it."""
    os.environ.update(loopback_discovery(), ROS_DOMAIN_ID=str(random.randint(60, 100)))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)
