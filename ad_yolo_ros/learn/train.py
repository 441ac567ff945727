"""The training methods, and the folder that a training leaves."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import torch
from numpy.random import Generator

from ad_yolo_ros.attack.patches import load_patch
from ad_yolo_ros.core.boxes import PATCH_CLASS
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import finish, resumable_folder, sha256
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.detect.weights import trainable_file
from ad_yolo_ros.learn import augment
from ad_yolo_ros.learn.fit import fit
from ad_yolo_ros.learn.network import (
    Network,
    input_size,
    new_network,
    read_network,
    with_classes,
    write_checkpoint,
    write_onnx,
)

PATCHED_SHARE = 0.2


@dataclass(frozen=True)
class Recipe:
    method: str
    data: str
    weights: str = ""
    patches: tuple[str, ...] = ()
    target: str = "car"
    steps: int = 4000
    batch: int = 15
    seed: int = 0
    input_size: tuple[int, int] | None = None
    crop: int | None = None


class _Training:
    def __init__(self, recipe: Recipe, out: str | None) -> None:
        self.recipe = recipe
        self.data = LabelledSet(Path(recipe.data))
        self._examples = self.data.split("train")
        self.patches = [patch.pixels for name in recipe.patches if (patch := load_patch(name))]
        if recipe.method == "ad-yolo-plus" and recipe.target.casefold() not in map(str.casefold, self.data.names):
            raise UserError(f"'{recipe.data}' has no class '{recipe.target}'; it has: {', '.join(self.data.names)}")
        torch.manual_seed(recipe.seed)
        if recipe.weights:
            self.start = with_classes(read_network(trainable_file(recipe.weights)), self.data.names)
        else:
            self.start = new_network(self.data.names)
        if recipe.input_size:
            self.start.args["imgsz"] = list(recipe.input_size)
        only_simulated = self.data.simulator and (not recipe.weights or self.start.args.get("trained_on"))
        self.start.args["trained_on"] = "simulator" if only_simulated else ""
        self._job = json.dumps(asdict(recipe))
        self.folder = resumable_folder(out, "training", self._job)

    def stage(self, name: str, network: Network, rate: float, patches: list[Image]) -> Network:
        """Trains and writes `name.pt`, unless an interrupted run already has."""
        recipe, result, state = self.recipe, self.folder / f"{name}.pt", self.folder / f"{name}.resume"
        longer = max(input_size(network))
        side = math.ceil((recipe.crop or min(input_size(network))) / 32) * 32

        def batch(rng: Generator) -> list[augment.Crop]:
            crops = []
            for slot in range(recipe.batch):
                image, objects = self._examples[rng.integers(len(self._examples))].load()
                image, objects = augment.crop(rng, image, objects, longer / max(image.shape), side)
                if patches and slot < max(1, round(PATCHED_SHARE * recipe.batch)):
                    objects = augment.patched(rng, image, objects, patches, recipe.target)
                else:
                    augment.erase(rng, image, objects)
                crops.append((image, objects))
            return crops

        if not result.exists():
            write_checkpoint(fit(network, batch, recipe.steps, rate, recipe.seed, state, self._job), result)
        state.unlink(missing_ok=True)
        return read_network(result)


def _standard(training: _Training) -> Network:
    return training.stage("model", training.start, 1e-3 if training.recipe.weights else 4e-3, [])


def _ad_yolo_plus(training: _Training) -> Network:
    """Section 3.2.3 of the paper: a reference model without the patch class, then 80/20 batches with it.

    Given weights are the reference. Without given patches, some are optimised against the reference.
    """
    from ad_yolo_ros.learn.optimise import PatchRecipe, optimise_patch

    recipe, reference, weights = training.recipe, training.start, training.recipe.weights
    if not weights:
        reference = training.stage("reference", reference, 4e-3, [])
        weights = str(training.folder / "reference.pt")
    patches = list(training.patches)
    for index in range(0 if patches else OWN_PATCHES):
        path = training.folder / f"training-patch-{index}.png"
        if not path.exists():
            # Seeds far from those that people type, so that a patch made for testing is a new one.
            seed = 1_000_000 + OWN_PATCHES * recipe.seed + index
            optimise_patch(
                PatchRecipe(weights, recipe.data, recipe.target, steps=max(2, recipe.steps // 8), seed=seed), path
            )
        patches += [patch.pixels] if (patch := load_patch(str(path))) else []
    return training.stage("model", with_classes(reference, [PATCH_CLASS]), 2e-3, patches)


OWN_PATCHES = 4
METHODS: dict[str, Callable[[_Training], Network]] = {"standard": _standard, "ad-yolo-plus": _ad_yolo_plus}


def train(recipe: Recipe, out: str | None) -> Path:
    """Leaves `model.pt`, `model.onnx` and `recipe.json` in the folder that it returns."""
    if recipe.method not in METHODS:
        raise UserError(f"unknown method '{recipe.method}'; choose {' or '.join(METHODS)}")
    if recipe.patches and recipe.method == "standard":
        raise UserError("method 'standard' trains on no patches; leave --patch out, or use --method ad-yolo-plus")
    cv2.setNumThreads(1)
    training = _Training(recipe, out)
    network = METHODS[recipe.method](training)
    folder = training.folder
    write_onnx(network, folder / "model.onnx", dynamic=False, source_sha256=sha256((folder / "model.pt").read_bytes()))
    (folder / "recipe.json").write_text(json.dumps(asdict(recipe), indent=2) + "\n")
    finish(folder)
    return folder
