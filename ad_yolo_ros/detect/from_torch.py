"""The steps that need torch, run as a child process by `weights`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from ad_yolo_ros.core.children import exit_with_parent
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.extras import training_extra
from ad_yolo_ros.core.folders import sha256


def export(checkpoint: str, out: str) -> None:
    """With a free input size where the family has one, so that frames are padded as its own code pads them."""
    from ad_yolo_ros.models.checkpoint import read_checkpoint

    read_checkpoint(Path(checkpoint)).export(Path(out), sha256(Path(checkpoint).read_bytes()), dynamic=True)


def import_from_hub(source: str, out: str) -> None:
    from ad_yolo_ros.models.checkpoint import write_checkpoint
    from ad_yolo_ros.models.huggingface import HuggingFace

    write_checkpoint(HuggingFace.from_pretrained(source), Path(out), half=False)


def download(out: str) -> None:
    from ad_yolo_ros.models.ultralytics import attempt_download_asset

    path = Path(out)
    try:
        attempt_download_asset(path)
    except OSError as error:
        raise UserError(f"weights '{path.name}' could not be downloaded: {one_line(error)}") from None
    if not path.is_file():
        raise UserError(f"weights '{path.name}' could not be downloaded; fetch the file yourself and pass its path")


if __name__ == "__main__":
    exit_with_parent()
    try:
        steps: dict[str, Callable[..., None]] = {"export": export, "import": import_from_hub, "download": download}
        with training_extra():
            steps[sys.argv[1]](*sys.argv[2:])
    except UserError as error:
        sys.exit(str(error))
