"""The process that started a run, as its nodes see it."""

from __future__ import annotations

import math
import os
import time
from typing import Literal

import psutil

LAUNCHER_PID = "AD_YOLO_LAUNCHER_PID"
"""Nodes are told it, because a launcher that is killed while they import has ceased to be their parent."""
LOOK_EVERY_S = 0.05
State = Literal["running", "suspended", "gone"]


class Launcher:
    """For a node that was started by hand, its parent stands in."""

    def __init__(self) -> None:
        self._pid = int(os.environ.get(LAUNCHER_PID) or os.getppid() or os.getpid())
        self._state: State = "running"
        self._looked_s = -math.inf

    @property
    def state(self) -> State:
        if self._state != "gone" and time.monotonic() - self._looked_s >= LOOK_EVERY_S:
            self._looked_s, self._state = time.monotonic(), self._look()
        return self._state

    def _look(self) -> State:
        try:
            status = psutil.Process(self._pid).status()
        except psutil.Error:
            return "gone"
        if status in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return "gone"
        return "suspended" if status == psutil.STATUS_STOPPED else "running"
