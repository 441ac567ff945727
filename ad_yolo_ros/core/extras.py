"""What to say when the training extra is not installed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ad_yolo_ros.core.errors import UserError

MODULES = ("torch", "torchvision", "ultralytics", "onnx2torch", "timm", "transformers", "scipy")


@contextlib.contextmanager
def training_extra() -> Iterator[None]:
    """Around an import that needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in MODULES:
            raise
        raise UserError(
            "training, patch optimisation and .pt weights need the training extra: pip install '.[train]' in the "
            "checkout"
        ) from None
