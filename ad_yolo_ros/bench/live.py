"""The whole live loop, as `ad-yolo run` starts it: its rate, its memory, and what a swap of weights costs it."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from ad_yolo_ros.bench.materials import SEED
from ad_yolo_ros.bench.processes import Child, child, percentiles, stopwatch
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.children import module_command
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.metrics.rows import read_rows
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.runner.dds import node_environment

RATE_HZ = 30
SWAPS = 20
WEIGHTS = ("ad-yolo-plus", "baseline")
NAMESPACE = "ad_yolo_bench"


@contextlib.contextmanager
def _running(settings: Settings, duration_s: float, out: Path) -> Iterator[Child]:
    """The defended detector keeps the car, so that the patch is in every frame and no stage has it easy."""
    arguments = {
        "weights": WEIGHTS[0], "defence": settings.defence, "patch": "baseline", "runtime": settings.runtime,
        "seed": SEED, "rate_hz": RATE_HZ, "duration_s": duration_s, "namespace": f"{NAMESPACE}_{os.getpid()}",
        "out": out,
    }  # fmt: skip
    command = [*module_command("ad_yolo_ros.cli.main"), "run", *(f"{k}:={v}" for k, v in arguments.items())]
    with child("live loop", command, os.environ) as run:
        while not (out / "frames.csv").exists() or (out / "frames.csv").read_bytes().count(b"\n") < 2:
            if run.process.poll() is not None:
                raise run.fault()
            time.sleep(0.2)
        yield run


def loop(settings: Settings, count: int, out: Path) -> Summary:
    """A frame is fully scored if every stage saw it and it had its clean pass."""
    memory = []
    with _running(settings, count / RATE_HZ, out) as run:
        family = [launcher := psutil.Process(run.process.pid), *launcher.children(recursive=True)]
        while run.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory.append(sum(each.memory_info().rss for each in family if each.is_running()) / 1e6)
            time.sleep(0.25)
        if run.process.returncode:
            raise run.fault()
    rows = list(read_rows(out))
    scored = [row for row in rows if row.clean_outcome and row.latency_ms is not None]
    if len(scored) < 2:
        raise UserError("the live loop scored too few frames to measure; raise --frames")
    stages = ("source_ms", "attacker_ms", "detector_ms", "controller_ms", "latency_ms")
    return {
        "asked_hz": RATE_HZ,
        "frames": len(rows),
        "fully_scored": len(scored),
        "patched": sum(bool(row.patched) for row in scored),
        "fully_scored_fps": (len(scored) - 1) / (rows[-1].time_s - rows[0].time_s),
        "period_ms": percentiles((np.diff([row.time_s for row in scored]) * 1e3).tolist()),
        **{name: percentiles([getattr(row, name) for row in scored]) for name in stages},
        "memory_mb": percentiles(memory) | {"max": max(memory)},
    }


def defended_loop(settings: Settings, count: int, out: Path) -> Summary:
    return loop(settings.but(defence="double-mask"), count, out)


def swaps(settings: Settings, count: int, out: Path) -> Summary:
    """Silence is the time between two frames that the detector finished, whatever held it up."""
    silences, memory, took = [], [], []
    with _running(settings, 0, out) as run, stopwatch(os.environ | node_environment(settings)) as watch:
        family = psutil.Process(run.process.pid).children()
        detector = next(each for each in family if "ad_yolo_ros.nodes.detector" in each.cmdline())
        watch.call("watch", f"{NAMESPACE}_{os.getpid()}")
        watch.call("answers", 1.0)
        done_ns = watch.call("answers", count / RATE_HZ / 2)
        if len(done_ns) < 2:
            raise run.fault()
        calm = (np.diff(done_ns) / 1e6).tolist()
        for weights in itertools.islice(itertools.cycle(WEIGHTS[::-1]), SWAPS):
            began = time.monotonic()
            if refusal := watch.call("swap", weights, 1800.0):
                raise UserError(f"the detector refused {weights}: {refusal}")
            took.append((time.monotonic() - began) * 1e3)
            done_ns = [done_ns[-1], *watch.call("answers", 0.5)]
            silences.append(float(np.diff([*done_ns, time.monotonic_ns()]).max()) / 1e6)
            memory.append(round(detector.memory_info().rss / 1e6, 1))
    return {
        "count": SWAPS,
        "period_ms": 1e3 / RATE_HZ,
        "longest_silence_ms": percentiles(silences) | {"max": max(silences)},
        "silence_without_swaps_ms": percentiles(calm) | {"max": max(calm)},
        "swap_ms": percentiles(took),
        "detector_memory_mb": memory,
    }
