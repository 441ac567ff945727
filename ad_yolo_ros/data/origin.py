"""Whether a source's pictures come from the built-in simulator."""

from __future__ import annotations

import contextlib
import functools
import json
from pathlib import Path

from ad_yolo_ros.config.scene import TargetSettings
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.labelled import labelled_set


def shows_builtin(settings: TargetSettings) -> bool:
    """It is that simulator, a set that was recorded from it, or the bag in the folder of such a run."""
    return settings.source_kind == "builtin" or (settings.source_kind == "file" and _recorded(Path(settings.source)))


@functools.lru_cache(maxsize=16)
def _recorded(path: Path) -> bool:
    with contextlib.suppress(UserError, OSError, ValueError, KeyError, TypeError):  # the source's reader reports faults
        for bag in (each for each in (path, path.parent) if each.name == run_files.BAG):
            for name in (run_files.SUMMARY, run_files.NOTES):
                if (file := bag.with_name(name)).is_file():
                    return bool(json.loads(file.read_bytes())["source_kind"] == "builtin")
        return (data := labelled_set(path)) is not None and data.simulator == "built-in"
    return False
