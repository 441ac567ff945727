"""The processes that a benchmark starts, and the form of its figures."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from ad_yolo_ros.core.children import module_command
from ad_yolo_ros.core.errors import UserError


def percentiles(values: Sequence[float]) -> dict[str, float]:
    p50, p99 = np.percentile(values, [50, 99]).round(3).tolist()
    return {"p50": p50, "p99": p99}


class Child:
    def __init__(self, name: str, process: subprocess.Popen[str], errors: IO[str]) -> None:
        self.name, self.process, self._errors = name, process, errors

    def fault(self) -> UserError:
        self._errors.seek(0)
        last = self._errors.read().strip().rpartition("\n")[2]
        return UserError(f"the benchmark's {self.name} failed: {last or 'it did not answer'}")

    def call(self, name: str, *arguments: object) -> Any:
        """For a stopwatch."""
        assert self.process.stdin
        assert self.process.stdout
        print(json.dumps([name, *arguments]), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("="):  # DDS writes its own warnings here too
                return json.loads(line[1:])
        raise self.fault()


@contextlib.contextmanager
def child(name: str, command: list[str], environment: Mapping[str, str], answers: bool = False) -> Iterator[Child]:
    output = subprocess.PIPE if answers else subprocess.DEVNULL
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=errors, text=True
        ) as process,
    ):
        try:
            yield Child(name, process, errors)
        finally:
            # Not killed outright, or it would leave its shared-memory segment behind.
            with contextlib.suppress(subprocess.TimeoutExpired, BrokenPipeError):
                assert process.stdin
                process.stdin.close() if answers else process.terminate()
                process.wait(40)
            process.kill()


def stopwatch(environment: Mapping[str, str]) -> contextlib.AbstractContextManager[Child]:
    return child("stopwatch", module_command("ad_yolo_ros.nodes.bench_stopwatch"), environment, answers=True)
