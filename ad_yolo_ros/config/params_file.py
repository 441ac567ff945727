"""Settings from YAML, and from Python, as the text that a flag would give."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.limits import read_yaml


def read_params(path: Path) -> dict[str, Any]:
    """Reads a flat mapping, or ROS's layout with `ros__parameters` under any node names."""
    try:
        document = read_yaml(path)
    except OSError as error:
        raise UserError(f"params_file '{path}' cannot be read: {error.strerror}") from None
    if not isinstance(document, dict | None):
        raise UserError(f"params_file '{path}' is not a mapping of name: value")
    values: dict[str, Any] = {}

    def collect(mapping: dict[Any, Any]) -> None:
        for key, value in mapping.items():
            name = str(key).strip().lower()
            if isinstance(value, dict):
                collect(value)
            elif value is not None:
                value = _as_text(value) if isinstance(value, list) else value
                if values.setdefault(name, value) != value:
                    raise UserError(f"params_file '{path}' gives '{name}' two values; all nodes share one")

    collect(document or {})
    return values


def as_typed(value: Any) -> Any:
    """Python's paths and lists, as a flag would give them."""
    if isinstance(value, list | tuple):
        return _as_text([list(row) if isinstance(row, tuple) else row for row in value])
    return str(value) if isinstance(value, Path) else value


def _as_text(numbers: list[Any]) -> str:
    rows = numbers if numbers and isinstance(numbers[0], list) else [numbers]
    return ";".join(",".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows)
