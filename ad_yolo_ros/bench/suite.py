"""Runs the parts of the benchmark one after another, and writes `summary.json`."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import psutil

from ad_yolo_ros.bench import defences, live, offline
from ad_yolo_ros.bench.materials import materials
from ad_yolo_ros.bench.race import race
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.machine import cores, cpu_name
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.runtimes import choose_runtime
from ad_yolo_ros.metrics.summary import FORMAT, Summary, versions, write_summary
from ad_yolo_ros.runner.dds import keep_to_itself
from ad_yolo_ros.runner.description import has_ros

MEASURES = {
    "loop": live.loop,
    "defended_loop": live.defended_loop,
    "swaps": live.swaps,
    "replay": offline.replays,
    "defences": defences.defences,
}
PARTS = ("nodes", *MEASURES)
MAX_FRAMES = 10_000
"""Replay's bag takes about a megabyte for each."""
BUSY_PERCENT = 15


def bench(settings: Settings, data: Path | None, count: int, size: tuple[int, int], parts: Sequence[str]) -> Path:
    """Empty `weights` ask for the standard model. The summary is written after each part."""
    if not 10 <= count <= MAX_FRAMES:
        raise UserError(f"--frames must be from 10 to {MAX_FRAMES}")
    if set(parts) - {"replay", "defences"} and not has_ros():
        raise UserError("bench needs rclpy: source your ROS 2 install, or pip install '.[ros]'; --only replay does not")
    if settings.weights:
        read_model(settings.weights)
    if settings.threads:
        _keep_to(settings.threads)
    settings = settings.but(runtime=choose_runtime(settings.runtime))
    out = new_folder(settings.out, "bench")
    keep_to_itself()
    cv2.setNumThreads(1)
    cautions = []
    if (busy := psutil.cpu_percent(1.0)) > BUSY_PERCENT:
        cautions.append(f"The machine was {busy:.0f}% busy before the benchmark began, so its figures are off.")
    summary: Summary = {
        "format": FORMAT, "cpu": cpu_name(), "threads": cores(), "runtime": settings.runtime, "frames": count,
        "cautions": cautions, "versions": versions(),
    }  # fmt: skip
    with tempfile.TemporaryDirectory(dir=out) as name:
        work = Path(name)
        for part in (part for part in PARTS if part in parts):
            print(f"Measuring: {part}", flush=True)
            if part == "nodes":
                kit = materials(settings, data, size, work)
                summary |= race(settings, kit, count, work)
                if not kit.checkpoint:
                    cautions.append("There was no peer: it needs .pt weights and pip install '.[train]'.")
            else:
                summary[part] = MEASURES[part](settings, count, work / part)
            write_summary(out, summary)
    return out


def _keep_to(count: int) -> None:
    """By affinity, which children inherit, because the peer's OpenVINO has no setting for its threads."""
    if count > cores():
        raise UserError(f"--threads is {count}, and this machine has {cores()} cores")
    process = psutil.Process()
    process.cpu_affinity(process.cpu_affinity()[:count])
