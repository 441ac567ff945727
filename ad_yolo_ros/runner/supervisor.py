"""Starts a description's nodes as plain processes, where `ros2 launch` is absent."""

from __future__ import annotations

import os
import signal
import subprocess
import time

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.runner.description import Description

GRACE_S = 30.0
"""The logger needs some of this to write its report."""


def supervise(description: Description) -> None:
    """Returns when the logger has finished. However it ends, no node is left."""
    environment = os.environ | description.environment
    running: dict[str, subprocess.Popen[bytes]] = {}
    faults = []
    try:
        for name, command in description.nodes.items():
            # A process group of its own keeps Ctrl-C from it. In a session of its own, Linux would also give it an
            # equal share of the CPU, and the logger could not give way to the detector.
            running[name] = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, preexec_fn=os.setpgrp)
        while not (ended := [name for name, process in running.items() if process.poll() is not None]):
            time.sleep(0.02)
        faults += [description.node_ended(name, running.pop(name).returncode, asked_to=False) for name in ended]
    finally:
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
        for process in running.values():
            process.terminate()
        deadline = time.monotonic() + GRACE_S
        for name, process in running.items():
            try:
                process.wait(max(0.0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
            faults.append(description.node_ended(name, process.wait(), asked_to=True))
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if cause := next(filter(None, faults), None):
        raise UserError(cause)
