"""Detectors with gradients."""

import os

from ad_yolo_ros.core.folders import cache_folder

# Keeps Ultralytics' settings file apart from the user's own.
os.environ.setdefault("YOLO_CONFIG_DIR", str(cache_folder("ultralytics")))
