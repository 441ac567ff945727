"""Show, measure and defeat adversarial patches in a camera-based follower."""

import os

__version__ = "0.1.0"

# Several dependencies report home, install packages or unpickle code unless these are set
# before their first import.
os.environ.update(
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    ORT_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    DISABLE_SAFETENSORS_CONVERSION="1",
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="false",
    ULTRALYTICS_SAFE_LOAD="1",
)
os.environ.setdefault("YOLO_VERBOSE", "false")
