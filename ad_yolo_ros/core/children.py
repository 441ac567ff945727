"""How this package starts its own modules as child processes."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import threading

_RUN = "import runpy, sys; del sys.path[0]; runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
_helpers: set[subprocess.Popen[bytes]] = set()


def module_command(module: str) -> list[str]:
    """Like `python -m`, but blind to the working folder, where a clone or a stray script would shadow a package."""
    return [sys.executable, "-c", _RUN, module]


def exit_with_parent() -> None:
    """For a child whose standard input is a pipe that its parent holds open."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_helper(module: str, *arguments: object) -> tuple[int, str]:
    """Waits for a module that calls `exit_with_parent`. Returns its exit status and its last line of errors."""
    command = [*module_command(module), *map(str, arguments)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors) as helper,
    ):
        _helpers.add(helper)
        try:
            status = helper.wait()
        finally:
            _helpers.discard(helper)
            helper.kill()
        errors.seek(0)
        lines = errors.read().strip().splitlines()
    return status, lines[-1] if lines and status >= 0 else f"its helper process ended with status {status}"


def kill_helpers() -> None:
    """Frees the threads that wait for one."""
    for helper in list(_helpers):
        helper.kill()
