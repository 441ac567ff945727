"""The one description of a live run. `ros2 launch` and `ad-yolo run` both start what it lists."""

from __future__ import annotations

import importlib.util
import itertools
import os
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import filelock
import yaml

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core import run_files, topics
from ad_yolo_ros.core.children import module_command
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import cache_folder, new_folder, sha256
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.sources import SOURCE_VARIABLE, without_password
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.runner.dds import node_environment
from ad_yolo_ros.runner.ending import NO_ROOM, note_ending
from ad_yolo_ros.runner.launcher import LAUNCHER_PID
from ad_yolo_ros.runner.pipeline import check, is_attacked, needs_locator
from ad_yolo_ros.track.clearance import check_geometry

SOURCE_NODES = {"builtin": "airsim_bridge", "airsim": "airsim_bridge", "file": "file_player", "topic": "camera_relay"}
STAGE_NODES = ("patch_attacker", "detector", "tracking_controller", "attack_logger")
TRACKING_NODES = STAGE_NODES[1:3]
LOGGER = STAGE_NODES[-1]
MAX_THREADS = 8


def has_ros() -> bool:
    return importlib.util.find_spec("rclpy") is not None


@dataclass
class Description:
    """Holds the run's namespace and its vehicle until it is closed, or its process ends."""

    settings: Settings
    environment: dict[str, str]
    runs_on: str
    _locks: ExitStack

    def __enter__(self) -> Description:
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    @property
    def folder(self) -> Path:
        return Path(self.settings.out)

    @property
    def gate(self) -> str:
        """The node that holds the gate."""
        return SOURCE_NODES[self.settings.source_kind]

    @property
    def nodes(self) -> dict[str, list[str]]:
        stages = TRACKING_NODES if self.settings.tracking_only else STAGE_NODES
        guards = ("watchdog",) if self.settings.drives_outside else ()
        return {name: self._command(name) for name in (self.gate, *stages, *guards)}

    @property
    def banner(self) -> str:
        settings = self.settings
        idle = ", not driving (drive:=true would)" if settings.source_kind == "topic" and not settings.drive else ""
        threat = f"patch {settings.patch}" if settings.attack == "none" else f"attack {settings.attack}"
        return (
            f"/{settings.namespace}: weights {settings.weights} ({self.runs_on}), {threat}, source "
            f"{settings.source}{idle} -> {self.folder}"
        )

    def node_ended(self, name: str, status: int, asked_to: bool) -> str | None:
        """Call this when a node's process has gone. Returns why the run has failed, if it has."""
        # A node that is still importing has no handlers yet, and dies of the signal that asks it to stop.
        last = self.gate if self.settings.tracking_only else LOGGER
        if (status == 0 and name == last) or (asked_to and status in (0, -signal.SIGINT, -signal.SIGTERM)):
            return None
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        full = f"the disk of '{self.folder}' is full; the rows so far are whole, and ad-yolo report reads them"
        cause = full if status == NO_ROOM else note_ending(self.folder, f"node {name} {how}")
        if name == self.gate and self.settings.drives_outside:
            stop = subprocess.run(
                self._command("emergency_stop"), env=os.environ | self.environment, start_new_session=True, check=False
            )
            if stop.returncode:
                cause += "; the vehicle could not be told to stop"
        return cause

    def _command(self, node: str) -> list[str]:
        return node_command(node, self.settings.namespace, self.folder / run_files.PARAMETERS)


def describe(settings: Settings) -> Description:
    """Checks all that can be checked, claims a namespace and makes the run folder."""
    if not has_ros():
        raise UserError(
            "a live run needs rclpy: source your ROS 2 install, or pip install '.[ros]'; replay and campaign do not"
        )
    _check_source(settings)
    plan = check(settings)
    check_geometry(settings)
    with ExitStack() as locks:
        namespace = _claim_namespace(settings, locks)
        own = [f"/{namespace}/{topic}" for topic in (*topics.IMAGES, settings.cmd_vel_topic)]
        if settings.source in (*own, settings.cmd_vel_topic):
            raise UserError(f"source {settings.source} is a topic that this run publishes; choose another namespace")
        _claim_vehicle(settings, locks)
        folder, held = new_folder(settings.out), locks.pop_all()
    secret = {SOURCE_VARIABLE: settings.source}
    settings = settings.but(
        source=without_password(settings.source),
        namespace=namespace,
        out=str(folder),
        params_file="",
        threads=settings.threads or thread_budget(settings, cores()),
    )
    write_parameters(settings, folder / run_files.PARAMETERS)
    environment = node_environment(settings) | secret | {LAUNCHER_PID: str(os.getpid())}
    return Description(settings, environment, f"{plan.runtime}, {plan.precision}", held)


def thread_budget(settings: Settings, available: int) -> int:
    """For each model on the control path. The other nodes share one core, and the built-in simulator takes one."""
    models = 1 + needs_locator(settings, settings.simulated or settings.tracking_only or bool(settings.truth))
    return max(1, min(MAX_THREADS, (available - 1 - (settings.source_kind == "builtin")) // models))


def write_parameters(settings: Settings, path: Path) -> None:
    parameters = {"/**": {"ros__parameters": settings.model_dump()}}
    path.write_text(yaml.dump(parameters, Dumper=_RosDumper, allow_unicode=True, width=2**20), encoding="utf-8")


def node_command(node: str, namespace: str, parameters: Path) -> list[str]:
    remap = ["-r", f"__ns:=/{namespace}", "--params-file", str(parameters)]
    return [*module_command(f"ad_yolo_ros.nodes.{node}"), "--ros-args", *remap, "--disable-external-lib-logs"]


class _RosDumper(yaml.SafeDumper):
    """ROS reads text such as `n` or `1e3` as another type unless it is in quotes."""


_RosDumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"'))


def _check_source(settings: Settings) -> None:
    kind = settings.source_kind
    if settings.tracking_only and (is_attacked(settings) or settings.record or settings.truth):
        raise UserError("tracking alone has no attacker and no logger; leave patch, attack, truth and record out")
    if kind == "file":
        if settings.drive:
            raise UserError("a file never drives; leave drive:=true out")
        if Recording(settings).has_twin or settings.holds_patch:
            raise UserError("a recording that already holds a patch is scored by ad-yolo replay, not live")
    elif settings.truth:
        raise UserError("truth:= belongs to a recording; a simulator brings its own, and a topic has none")
    if kind == "topic" and settings.drive and is_attacked(settings) and not settings.drive_under_attack:
        raise UserError(
            "this would drive a real vehicle on attacked frames; if you mean to, add drive_under_attack:=true"
        )
    if kind == "airsim":
        with Bridge(settings.address, settings) as bridge:
            bridge.check()


def _claim(thing: str, locks: ExitStack) -> bool:
    lock = filelock.FileLock(cache_folder("claims") / sha256(thing.encode())[:32], timeout=0, thread_local=False)
    try:
        locks.enter_context(lock)
    except filelock.Timeout:
        return False
    return True


def _in_domain(name: str) -> str:
    return f"{os.environ.get('ROS_DOMAIN_ID') or '0'} {name}"


def _claim_namespace(settings: Settings, locks: ExitStack) -> str:
    wanted = settings.namespace.strip("/")
    for count in itertools.count(1):
        if _claim(_in_domain(name := wanted if count == 1 else f"{wanted}_{count}"), locks):
            break
        if wanted != Settings.model_fields["namespace"].default:
            raise UserError(f"another run is using namespace '{wanted}'; choose another")
    return name


def _claim_vehicle(settings: Settings, locks: ExitStack) -> None:
    """A namespace does not keep apart two runs that name the same topic or simulator."""
    topic = settings.cmd_vel_topic
    if topic.startswith("/") and (settings.drive or settings.simulated) and not _claim(_in_domain(topic), locks):
        raise UserError(f"another run is driving on {topic}; end it, or choose another cmd_vel_topic")
    if settings.source_kind == "airsim" and not _claim(str(settings.address).replace("localhost", "127.0.0.1"), locks):
        raise UserError(f"another run is using the simulator at {settings.source}; end it first")
