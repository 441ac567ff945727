"""Weights that have never driven a real vehicle do so only if the user says so."""

from __future__ import annotations

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.weights import shipped_models


def check_consent(model: ModelFile, settings: Settings) -> None:
    needed = settings.source_kind == "topic" and settings.drive and not settings.drive_on_sim_weights
    if needed and (doubt := _unproven(model)):
        raise UserError(f"weights '{model.weights}' {doubt}; to drive on them anyway, add drive_on_sim_weights:=true")


def _unproven(model: ModelFile) -> str | None:
    """A shipped model is known by its hash, which its copies have and its exports name."""
    if model.knows_only_simulator:
        return "know only a simulator"
    for name, path in shipped_models().items():
        if {model.sha256, model.source_sha256} & {sha256(file.read_bytes()) for file in path.parent.glob("model.*")}:
            return f"are the shipped model {name}, which has driven only in a simulator"
    return None
