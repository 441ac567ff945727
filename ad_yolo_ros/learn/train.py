"""`ad-yolo train`, and the folder that it leaves."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

import cv2

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import finish, sha256
from ad_yolo_ros.data.fingerprints import remember
from ad_yolo_ros.learn.methods import AGAINST_PIXELS, METHODS
from ad_yolo_ros.learn.network import write_onnx
from ad_yolo_ros.learn.retention import retention
from ad_yolo_ros.learn.segmenter import train_segmenter
from ad_yolo_ros.learn.team import joined_team
from ad_yolo_ros.learn.training import AGAINST_PATCHES, Recipe, Training


def check(recipe: Recipe) -> None:
    if recipe.method not in (*METHODS, "patchzero"):
        raise UserError(f"unknown method '{recipe.method}'; choose {', '.join(METHODS)} or patchzero")
    if not recipe.weights and (recipe.method == "patchzero" or (recipe.method == "ad-yolo" and not recipe.patches)):
        raise UserError(f"method '{recipe.method}' needs --weights, to optimise patches against")
    if recipe.patches and recipe.method not in AGAINST_PATCHES:
        raise UserError(f"method '{recipe.method}' trains on no patches; leave --patch out, or use --method patch-pool")
    if recipe.kgat and recipe.method not in AGAINST_PIXELS:
        raise UserError(f"--kgat goes with method {', '.join(AGAINST_PIXELS)}")
    if (recipe.preset or recipe.select_on) and recipe.method in AGAINST_PATCHES:
        raise UserError(f"--preset and --select-on go with method standard, {', '.join(AGAINST_PIXELS)}")
    if sum(map(bool, (recipe.model, recipe.backbone, recipe.weights))) > 1:
        raise UserError("give one of --model (from scratch), --backbone (pretrained) and --weights (to go on from)")


def train(recipe: Recipe, out: str | None) -> Path | None:
    """Leaves `model.pt`, `model.onnx`, `recipe.json` and, if it started from weights, `accuracy.json`.

    PatchZero leaves `segmenter.onnx` in place of the model. Under `torchrun`, only the leader returns the folder.
    """
    check(recipe)
    cv2.setNumThreads(1)
    with joined_team() as team:
        training = Training(recipe, out, team)
        if team.leads and recipe.method in METHODS:
            examples = (example for part in training.corpus.parts for example in part.train)
            training.start.args["made_on"] = remember(examples, training.start.args.get("made_on", ""))
        network = METHODS.get(recipe.method, train_segmenter)(training)
    if not team.leads:
        return None
    folder = training.folder
    if network:
        write_onnx(
            network,
            folder / "model.onnx",
            False,
            sha256((folder / "model.pt").read_bytes()),
        )
    if network and recipe.weights:
        kept = retention(recipe.weights, str(folder / "model.onnx"), training.known, training.corpus.parts)
        (folder / "accuracy.json").write_text(json.dumps(kept, indent=2) + "\n")
    (folder / "recipe.json").write_text(
        json.dumps(asdict(recipe) | {"steps": training.steps, "processes": team.size}, indent=2) + "\n"
    )
    finish(folder)
    return folder
