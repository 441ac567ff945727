"""An engine file as Ultralytics writes it: the length of a JSON header, that header, then TensorRT's plan."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ad_yolo_ros.core.folders import atomically

MAX_HEADER_BYTES = 1 << 22


def split_engine(content: bytes) -> tuple[dict[str, Any], bytes]:
    """A plain engine has an empty header."""
    end = 4 + int.from_bytes(content[:4], "little")
    try:
        header = json.loads(content[4:end]) if end <= min(len(content), MAX_HEADER_BYTES) else None
    except (ValueError, RecursionError):
        header = None
    return (header, content[end:]) if isinstance(header, dict) else ({}, content)


def write_engine(path: Path, header: dict[str, Any], plan: bytes) -> None:
    text = json.dumps(header).encode()
    with atomically(path) as partial:
        partial.write_bytes(len(text).to_bytes(4, "little") + text + plan)
