"""Running the product as a user does."""

import contextlib
import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
YOLO_SIM = str(ROOT / "models/yolo-sim/model.pt")
AD_YOLO = [str(Path(sys.executable).with_name("ad-yolo"))]


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def foreign_environment(**more):
    """For another virtual environment, which must set up its own library path for the ROS wheels."""
    return {
        k: v for k, v in os.environ.items() if k not in ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "LD_LIBRARY_PATH")
    } | more


def run(*command, **options):
    """A program of another environment."""
    options.setdefault("env", foreign_environment())
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def ad_yolo(*arguments, check=True, **options):
    done = subprocess.run([*AD_YOLO, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def summary(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


def rows(folder):
    path = Path(folder) / "frames.csv"
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def untimed(folder):
    return [{k: v for k, v in row.items() if not k.endswith("_ms") and k != "stamp_ns"} for row in rows(folder)]


def wait_for(condition, what, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


class Command:
    """An ad-yolo command in the background."""

    def __init__(self, *arguments, **options):
        self.process = subprocess.Popen(
            [*AD_YOLO, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
        self.process.communicate(timeout=60)

    def handle(self):
        return psutil.Process(self.process.pid)

    def children(self):
        return self.handle().children(recursive=True)

    def node(self, name):
        return next(child for child in self.children() if f"ad_yolo_ros.nodes.{name}" in child.cmdline())

    def end(self):
        self.out, self.err = self.process.communicate(timeout=120)
        return self.process.returncode


class Simulator(Command):
    def __init__(self, scenario="drone-moving", port=0):
        super().__init__("sim", "--scenario", scenario, "--port", port)
        self.url = self.process.stdout.readline().strip()
        self.address = ("127.0.0.1", int(self.url.rpartition(":")[2]))
