"""A defence's own small network. It runs on ONNX Runtime's CPU, whichever runtime the detector has."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import shipped


def network_file(settings: DetectorSettings, name: str) -> Path:
    """`name` is the file's, in a shipped model's folder or a training's."""
    path = Path(settings.defence_weights) if settings.defence_weights else shipped("models") / settings.defence
    path = path / name if path.is_dir() else path
    if not path.is_file():
        raise UserError(f"defence_weights '{path}' are not a file")
    return path


def open_network(path: Path, task: str, settings: DetectorSettings) -> Any:
    from ad_yolo_ros.detect.backends.onnxruntime import open_graph  # only here, to keep it out of other nodes

    try:
        session = open_graph(path.read_bytes(), settings.threads)
    except Exception as error:  # its errors share no base class
        raise UserError(f"defence_weights '{path}' do not load: {one_line(error, 160)}") from None
    if session.get_modelmeta().custom_metadata_map.get("task") != task:
        raise UserError(
            f"defence_weights '{path}' are not a {task}; ad-yolo train --method {settings.defence} makes one"
        )
    return session
