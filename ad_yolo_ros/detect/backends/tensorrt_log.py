"""TensorRT tells its logger why a call failed, and the caller only that it did."""

from __future__ import annotations

import collections
from typing import Any

import tensorrt as trt


class _Log(trt.ILogger):
    def __init__(self) -> None:
        trt.ILogger.__init__(self)
        self._errors: collections.deque[str] = collections.deque(maxlen=3)

    def log(self, severity: Any, msg: str) -> None:
        if severity in (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR):
            self._errors.append(" ".join(msg.split())[:300])

    def why(self) -> str:
        """The last errors, which are then forgotten."""
        return "; ".join(self._errors.popleft() for _ in range(len(self._errors))) or "it gave no reason"


LOG = _Log()
"""One for the process: TensorRT goes on using the first that it was given."""
