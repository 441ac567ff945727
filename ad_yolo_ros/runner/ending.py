"""Why a live run ended early. Any of its processes may know first, so the reason lives in the run folder."""

from __future__ import annotations

import contextlib
from pathlib import Path

from ad_yolo_ros.core.run_files import ENDED

NO_ROOM = 28
"""The exit status of a node that met a full disk, on which it cannot leave its reason."""


def note_ending(folder: Path, cause: str) -> str:
    """The first cause stands, and is returned."""
    with contextlib.suppress(OSError), (folder / ENDED).open("x", encoding="utf-8") as file:
        file.write(cause)
    return ending(folder) or cause


def ending(folder: Path) -> str | None:
    return (folder / ENDED).read_text(encoding="utf-8") if (folder / ENDED).exists() else None
