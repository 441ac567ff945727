"""Show, measure and defeat adversarial patches in a camera-based follower.

The public names are imported when they are first used, so that importing the package loads neither torch nor ROS.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ad_yolo_ros.api import campaign, evaluate, load_detector, optimise_patch, replay
    from ad_yolo_ros.attacks.base import Attack, AttackInput
    from ad_yolo_ros.config.attack import AttackSettings
    from ad_yolo_ros.config.controller import ControllerSettings
    from ad_yolo_ros.config.detector import DetectorSettings
    from ad_yolo_ros.core.boxes import Box, Detection
    from ad_yolo_ros.core.errors import UserError
    from ad_yolo_ros.core.frames import Command, Frame, Intrinsics
    from ad_yolo_ros.core.records import ControlRecord, DetectRecord
    from ad_yolo_ros.defences.base import Defence, Detect, Filter
    from ad_yolo_ros.detect.detector import Detector
    from ad_yolo_ros.detect.layouts import Layout, Pixels
    from ad_yolo_ros.models.base import Candidates, DetectorModel
    from ad_yolo_ros.report.results import CampaignResult, EvaluationResult, PatchResult, RunResult
    from ad_yolo_ros.track.base import Controller
    from ad_yolo_ros.training.methods.base import Step, TrainingMethod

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

_PUBLIC = {
    "api": ("campaign", "evaluate", "load_detector", "optimise_patch", "replay"),
    "attacks.base": ("Attack", "AttackInput"),
    "config.attack": ("AttackSettings",),
    "config.controller": ("ControllerSettings",),
    "config.detector": ("DetectorSettings",),
    "core.boxes": ("Box", "Detection"),
    "core.errors": ("UserError",),
    "core.frames": ("Command", "Frame", "Intrinsics"),
    "core.records": ("ControlRecord", "DetectRecord"),
    "defences.base": ("Defence", "Detect", "Filter"),
    "detect.detector": ("Detector",),
    "detect.layouts": ("Layout", "Pixels"),
    "models.base": ("Candidates", "DetectorModel"),
    "report.results": ("CampaignResult", "EvaluationResult", "PatchResult", "RunResult"),
    "track.base": ("Controller",),
    "training.methods.base": ("Step", "TrainingMethod"),
}
__all__ = [
    "Attack", "AttackInput", "AttackSettings", "Box", "CampaignResult", "Candidates", "Command", "ControlRecord",
    "Controller", "ControllerSettings", "Defence", "Detect", "DetectRecord", "Detection", "Detector",
    "DetectorModel", "DetectorSettings", "EvaluationResult", "Filter", "Frame", "Intrinsics", "Layout",
    "PatchResult", "Pixels", "RunResult", "Step", "TrainingMethod", "UserError", "campaign", "evaluate",
    "load_detector", "optimise_patch", "replay",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    from ad_yolo_ros.core.extras import training_extra

    for module in (module for module, names in _PUBLIC.items() if name in names):
        with training_extra():
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
