"""Runs the built-in simulator as a child process that cannot outlive its parent."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from ad_yolo_ros.config.source import Scenario, SourceSettings
from ad_yolo_ros.core.children import exit_with_parent, module_command
from ad_yolo_ros.core.errors import UserError


@contextmanager
def simulator_address(settings: SourceSettings) -> Iterator[tuple[str, int]]:
    """The address of the simulator that `source` names. The built-in one runs for as long as the block."""
    if settings.source_kind != "builtin":
        yield settings.address
        return
    command = [*module_command(__name__), settings.scenario, str(settings.seed)]
    # In a session of its own, Ctrl-C does not reach it before the parent has stopped the vehicle.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as child:
        try:
            assert child.stdout is not None
            port = child.stdout.readline().strip()
            if not port.isdigit():
                raise UserError("the built-in simulator did not start; its own message is above")
            yield "127.0.0.1", int(port)
        finally:
            child.kill()


if __name__ == "__main__":
    from ad_yolo_ros.sim.server import serve

    exit_with_parent()
    serve(0, cast(Scenario, sys.argv[1]), int(sys.argv[2]), lambda port: print(port, flush=True))
