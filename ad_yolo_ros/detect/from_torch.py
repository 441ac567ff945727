"""The steps that need torch and Ultralytics, run as a child process by `weights`."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from ad_yolo_ros.core.children import exit_with_parent
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import sha256


def export(checkpoint: Path, out: Path) -> None:
    """With a free input size, so that frames are padded as Ultralytics' `predict` pads them."""
    network = importlib.import_module("ad_yolo_ros.learn.network")
    network.write_onnx(
        network.read_network(checkpoint), out, dynamic=True, source_sha256=sha256(checkpoint.read_bytes())
    )


def download(path: Path) -> None:
    importlib.import_module("ad_yolo_ros.learn")
    try:
        importlib.import_module("ultralytics.utils.downloads").attempt_download_asset(path)
    except OSError as error:
        raise UserError(f"weights '{path.name}' could not be downloaded: {one_line(error)}") from None
    if not path.is_file():
        raise UserError(f"weights '{path.name}' could not be downloaded; fetch the file yourself and pass its path")


if __name__ == "__main__":
    exit_with_parent()
    try:
        paths = [Path(argument) for argument in sys.argv[2:]]
        export(*paths) if sys.argv[1] == "export" else download(*paths)
    except UserError as error:
        sys.exit(str(error))
