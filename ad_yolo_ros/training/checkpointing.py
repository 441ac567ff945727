"""Saves the state of long work now and then, so that the same command takes it up again."""

from __future__ import annotations

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.training.distributed import ALONE, ProcessGroup

EVERY_S = 30.0


class Checkpointer:
    """`parts` have `state_dict` and `load_state_dict`. `step` is the first step still to do."""

    def __init__(self, path: Path, job: str, group: ProcessGroup = ALONE, **parts: Any) -> None:
        self._path, self._job, self._team, self._parts = path, job, group, parts
        self._saved_at = time.monotonic()
        self.step = 0
        if state := group.from_leader(self._read):
            self.step = state["step"]
            for name, part in parts.items():
                part.load_state_dict(state[name])

    def _read(self) -> Any:
        if not self._path.exists():
            return None
        try:
            state = torch.load(self._path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, pickle.UnpicklingError):
            raise UserError(f"'{self._path}' is damaged; delete it to start again") from None
        if state["job"] != self._job:
            raise UserError(f"'{self._path}' is from unfinished work with other settings; repeat those, or delete it")
        return state

    def reached(self, step: int) -> None:
        if self._team.leads and time.monotonic() - self._saved_at >= EVERY_S:
            state = {name: part.state_dict() for name, part in self._parts.items()}
            with atomically(self._path) as partial, partial.open("wb") as file:
                torch.save({"job": self._job, "step": step, **state}, file)
            self._saved_at = time.monotonic()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
