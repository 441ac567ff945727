"""`ad-yolo train`, and the folder that it leaves."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

import cv2

from ad_yolo_ros import registry
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import finish
from ad_yolo_ros.training.distributed import process_group
from ad_yolo_ros.training.methods.base import TrainingMethod
from ad_yolo_ros.training.methods.kgat import with_kgat
from ad_yolo_ros.training.retention import retention
from ad_yolo_ros.training.session import Training
from ad_yolo_ros.training.trainer import fit


def checked_method(recipe: Recipe) -> type[TrainingMethod]:
    method: type[TrainingMethod] = registry.METHODS.load(recipe.method)
    method.check(recipe)
    if recipe.patches and not method.takes_patches:
        raise UserError(f"method '{recipe.method}' trains on no patches; leave --patch out, or use --method patch-pool")
    if recipe.kgat and not method.trains_detector:
        raise UserError(f"--kgat goes with a method that trains a detector, and '{recipe.method}' does not")
    if (recipe.preset or recipe.select_on) and method.needs_target:
        raise UserError("--preset and --select-on go with method standard, cls, loc, mtd or cwat")
    if sum(map(bool, (recipe.model, recipe.backbone, recipe.weights))) > 1:
        raise UserError("give one of --model (from scratch), --backbone (pretrained) and --weights (to go on from)")
    return with_kgat(method) if recipe.kgat else method


def train(recipe: Recipe, out: str | Path | None, settings: DetectorSettings | None = None) -> Path | None:
    """Leaves the method's result and `recipe.json`; and for a detector that started from weights, `accuracy.json`.

    `settings` say how to read those weights. Under `torchrun`, only the leader returns the folder.
    """
    kind, settings = checked_method(recipe), (settings or DetectorSettings()).but(target=recipe.target)
    cv2.setNumThreads(1)
    with process_group() as group:
        training = Training(recipe, str(out) if out else None, group, DetectorSettings.of(settings))
        with registry.METHODS.blaming(recipe.method), registry.MODELS.blaming(training.start.config["name"]):
            method = kind(training)
            trained = fit(method, "model")
    if not group.leads:
        return None
    folder = training.folder
    method.finalize(trained)
    if method.trains_detector and recipe.weights:
        kept = retention(recipe.weights, str(folder / "model.onnx"), training.known, training.dataset.parts, settings)
        (folder / "accuracy.json").write_text(json.dumps(kept, indent=2) + "\n")
    (folder / "recipe.json").write_text(
        json.dumps(asdict(recipe) | {"steps": training.steps, "processes": group.size}, indent=2) + "\n"
    )
    (folder / "model.resume").unlink(missing_ok=True)
    finish(folder)
    return folder
