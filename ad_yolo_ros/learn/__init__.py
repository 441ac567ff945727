"""All that needs gradients. Only this package imports torch and ultralytics."""

import importlib.util
import os

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import cache_folder

if not all(map(importlib.util.find_spec, ("torch", "ultralytics", "onnx2torch"))):
    raise UserError(
        "training, patch optimisation and .pt weights need the training extra: pip install '.[train]' in the checkout"
    )

# Keeps Ultralytics' settings file apart from the user's own.
os.environ.setdefault("YOLO_CONFIG_DIR", str(cache_folder("ultralytics")))
