"""What this process may use of the machine."""

from __future__ import annotations

import ctypes
import os
import platform
import re
from pathlib import Path

_LIBC = ctypes.CDLL(None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def give_way(niceness: int) -> None:
    """Lets the control path go first, for good. On Linux it holds for this thread, and those that it starts."""
    os.nice(max(0, niceness - os.nice(0)))


def release_memory() -> None:
    """Freed frames lie among blocks that stay in use, so glibc would keep the most that was ever needed."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)


def cpu_name() -> str:
    """With family and model, because a virtual machine's name may leave the generation out."""
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text() if info.exists() else "", re.MULTILINE))
    name = fields.get("model name") or platform.processor() or platform.machine()
    return f"{name} (family {fields['cpu family']}, model {fields['model']})" if "cpu family" in fields else name
