"""What the methods share: the data, the starting network, and batches."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import torch
from numpy.random import Generator

from ad_yolo_ros import registry
from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.attacks.patch.optimizer import optimise_patch
from ad_yolo_ros.attacks.patch.scenes import Scenes, Sight
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.config.recipes import PatchRecipe, Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import resumable_folder
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.decoded import keep_decoded, picture_of
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.fingerprints import remember
from ad_yolo_ros.data.knowledge import Knowledge
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.checkpoint import load_model, new_model
from ad_yolo_ros.training import augment
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.dataset import Dataset, Part
from ad_yolo_ros.training.distributed import ProcessGroup
from ad_yolo_ros.training.loader import workers

STEPS = 4000
PAPER_MODEL, PAPER_INPUT, PAPER_EPOCHS = "yolov8x", (640, 640), 100
OWN_PATCHES = 4
PICKED_SHARE = 0.8


class Training:
    """`start` is the model to go on from, with the data's classes, and `known` are those that it had before."""

    def __init__(self, recipe: Recipe, out: str | None, group: ProcessGroup, settings: DetectorSettings) -> None:
        self.recipe, self.group, self.settings = recipe, group, settings
        given = load_model(read_model(recipe.weights, settings)) if recipe.weights else None
        self.known = list(given.names) if given else []
        self.dataset = Dataset(recipe.data, recipe.weights, self.known, settings)
        self.given = [pixels for name in recipe.patches if (patch := load_patch(name)) for pixels in patch.pictures]
        epochs = math.ceil(PAPER_EPOCHS * len(self.dataset) / recipe.batch / group.size)
        self.steps = recipe.steps or (epochs if recipe.preset else STEPS)
        if registry.METHODS.load(recipe.method).needs_target:
            self.dataset.having(recipe.target)
        torch.manual_seed(recipe.seed)
        self.start = self._starting(given)
        simulated = all(part.simulated for part in self.dataset.parts) and (not given or given.notes.get("trained_on"))
        self.start.notes["trained_on"] = "simulator" if simulated else ""
        examples = [example for part in self.dataset.parts for example in part.train]
        self.job = json.dumps(asdict(recipe) | {"processes": group.size})
        self.folder = group.from_leader(lambda: resumable_folder(out, "training", self.job))
        if group.leads:
            self.start.notes["made_on"] = remember(examples, self.start.notes.get("made_on", ""))
        if workers():
            keep_decoded(examples)

    def _starting(self, model: DetectorModel | None) -> DetectorModel:
        recipe, names, size = self.recipe, self.dataset.names, self.recipe.input_size
        if recipe.backbone:
            from ad_yolo_ros.models.timm import TimmYolo

            model = TimmYolo({"name": "timm", "backbone": recipe.backbone}, names, pretrained=True)
        elif model:
            model.add_classes(names)
        else:
            model = new_model(recipe.model or (PAPER_MODEL if recipe.preset else "yolo"), names)
            size = size or (PAPER_INPUT if recipe.preset and model.config["name"] == "yolo" else None)
        if size and size != model.input_size and model.config["name"] == "onnx" and not model.stride:
            raise UserError(f"weights '{recipe.weights}' have a fixed input size; leave --input-size out")
        model.input_size = size or model.input_size
        if recipe.crop and not (model.stride or model.trains_on_crops):
            raise UserError(f"model '{model.config['name']}' trains on its whole input; leave --crop out")
        return model

    def scenes(self) -> Scenes:
        examples = (example for part in self.dataset.parts for example in part.targets)
        return Scenes(examples, self.recipe.target, ", ".join(self.recipe.data), self.recipe.target_px)

    def knowledge(self) -> Knowledge:
        examples = [example for part in self.dataset.parts for example in part.train]
        return Knowledge.of(example.load() for example in progress(examples, "reading greys"))

    def patches(self, against: str) -> list[Image]:
        """The given ones, or else some that are optimised against these weights."""
        return self.given or self.group.from_leader(lambda: [self._own_patch(against, n) for n in range(OWN_PATCHES)])

    def batches(
        self,
        patched_share: float = 0.0,
        put: Callable[[Generator, Crop], list[Box]] | None = None,
        disturb: Callable[[Generator, Crop], None] | None = augment.erase,
        full_every: int = 0,
        pick: Callable[[Generator], Sight] | None = None,
    ) -> Callable[[Generator, int], list[Crop]]:
        """With `full_every`, some steps have crops in which the largest objects are whole, up to the input's height.

        `pick` chooses among `scenes()` for most of the crops that bear a patch. With no `disturb`, or with KGAT,
        nothing is done that could change which of two things is the brighter.
        """
        recipe, size = self.recipe, self.start.input_size
        whole_only, disturb = not (self.start.stride or self.start.trains_on_crops), None if recipe.kgat else disturb
        with_target = self.dataset.having(recipe.target) if put else []
        usual = recipe.crop or min(size)
        roomy = max(usual, min(*size, 1.3 * self.dataset.largest_share() * max(size)))
        alike = {part.classes: self.dataset.labelled_for(part.classes) for part in self.dataset.parts}

        def tile(rng: Generator, among: list[tuple[Example, Part]], shape: tuple[int, int]) -> Crop:
            return augment.crop(rng, self.dataset.draw(rng, among)[0], size, shape)

        def batch(rng: Generator, step: int) -> list[Crop]:
            full = full_every and step % full_every == full_every - 1
            rows, columns = (math.ceil(min(most, roomy if full else usual) / 32) * 32 for most in size)
            rows, columns = size if whole_only else (rows, columns)
            crops = []
            for slot in range(recipe.batch):
                bears = put and slot < max(1, round(patched_share * recipe.batch))
                if pick and bears and rng.random() < PICKED_SHARE:
                    sight = pick(rng)
                    (example, part), whole = self.dataset[sight.number], sight.box
                else:
                    (example, part), whole = self.dataset.draw(rng, with_target if bears else ()), None
                if (
                    disturb
                    and not bears
                    and rng.random() < augment.MOSAIC_CHANCE
                    and not is_grey(picture_of(example)[::8, ::8])
                ):
                    crop = augment.mosaic(rng, (rows, columns), partial(tile, rng, alike[part.classes]))
                else:
                    crop = augment.crop(rng, example, size, (rows, columns), whole, keep_order=disturb is None)
                crop.classes = part.classes | {PATCH_CLASS} if put else part.classes
                if put and bears:
                    crop.objects += [Detection(box, PATCH_CLASS) for box in put(rng, crop) if box.area]
                    crop.patched = True
                elif disturb:
                    disturb(rng, crop)
                crops.append(crop)
            return crops

        return batch

    def _own_patch(self, weights: str, index: int) -> Image:
        recipe, path = self.recipe, self.folder / f"training-patch-{index}.png"
        if not path.exists():
            # Seeds far from those that people type, so that a patch made for testing is a new one.
            seed = (1_000_000 + OWN_PATCHES * recipe.seed + index) % 2**31
            settings = parse(dict(self.settings) | {"weights": weights, "seed": seed})
            optimise_patch(
                PatchRecipe((weights,), steps=max(2, self.steps // 8), sizes=1, shapes=1), settings, path, self.scenes()
            )
        patch = load_patch(str(path))
        assert patch
        return patch.pixels
