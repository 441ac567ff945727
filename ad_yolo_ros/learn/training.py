"""What the methods share: the data, the starting network, batches, and stages that resume."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import torch
from numpy.random import Generator

from ad_yolo_ros.attack.patches import load_patch
from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import resumable_folder
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.knowledge import Knowledge
from ad_yolo_ros.data.samples import spread
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.detect.weights import trainable_file
from ad_yolo_ros.learn import augment
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.backbone import BackboneYolo
from ad_yolo_ros.learn.corpus import Corpus, Part
from ad_yolo_ros.learn.feed import workers
from ad_yolo_ros.learn.fit import Lesson, fit
from ad_yolo_ros.learn.network import (
    NEW_INPUT,
    OWN_MODEL,
    Network,
    input_size,
    is_yolo,
    new_network,
    read_network,
    with_classes,
    write_checkpoint,
)
from ad_yolo_ros.learn.optimise import PatchRecipe, optimise_patch
from ad_yolo_ros.learn.pictures import keep_decoded, picture_of
from ad_yolo_ros.learn.scenes import Scenes, Sight
from ad_yolo_ros.learn.selection import Selection
from ad_yolo_ros.learn.team import Team
from ad_yolo_ros.learn.vision import Ssd

STEPS = 4000
PAPER_MODEL, PAPER_INPUT, PAPER_EPOCHS = "yolov8x", (640, 640), 100
AGAINST_PATCHES = ("ad-yolo", "ad-yolo-plus", "patch-pool", "patchzero")
OWN_PATCHES = 4
PICKED_SHARE = 0.8


@dataclass(frozen=True)
class Recipe:
    method: str
    data: tuple[str, ...]
    weights: str = ""
    patches: tuple[str, ...] = ()
    target: str = "car"
    steps: int = 0
    """Like `attack_steps`, 0 leaves it to the method."""
    batch: int = 16
    seed: int = 0
    input_size: tuple[int, int] | None = None
    crop: int | None = None
    attack_steps: int = 0
    target_px: tuple[int, int] | None = None
    model: str = ""
    preset: str = ""
    kgat: str = ""
    budget: int = 8
    select_on: int = 0
    backbone: str = ""
    rate: float = 0.0
    round_steps: int = 0


class Training:
    def __init__(self, recipe: Recipe, out: str | None, team: Team) -> None:
        self.recipe, self.team = recipe, team
        given = read_network(trainable_file(recipe.weights)) if recipe.weights else None
        self.known = list(given.names.values()) if given else []
        self.corpus = Corpus(recipe.data, recipe.weights, self.known)
        self.given = [pixels for name in recipe.patches if (patch := load_patch(name)) for pixels in patch.pictures]
        epochs = math.ceil(PAPER_EPOCHS * len(self.corpus) / recipe.batch / team.size)
        self.steps = recipe.steps or (epochs if recipe.preset else STEPS)
        self._with_target = self.corpus.having(recipe.target) if recipe.method in AGAINST_PATCHES else []
        torch.manual_seed(recipe.seed)
        model = recipe.model or (PAPER_MODEL if recipe.preset else OWN_MODEL)
        if recipe.backbone:
            self.start: Network = BackboneYolo(recipe.backbone, self.corpus.names, NEW_INPUT, pretrained=True)
        else:
            self.start = with_classes(given, self.corpus.names) if given else new_network(self.corpus.names, model)
        if recipe.method in AGAINST_PATCHES and not is_yolo(self.start):
            raise UserError(f"method '{recipe.method}' needs an Ultralytics YOLO")
        if size := recipe.input_size or (PAPER_INPUT if recipe.preset and not given and is_yolo(self.start) else None):
            self.start.args["imgsz"] = list(size)
        if isinstance(self.start, Ssd) and (recipe.crop or len(set(input_size(self.start))) > 1):
            raise UserError("an SSD trains on its whole input, which is square; leave --crop out, and use one side")
        simulated = all(part.simulated for part in self.corpus.parts) and (not given or given.args.get("trained_on"))
        self.start.args["trained_on"] = "simulator" if simulated else ""
        self.job = json.dumps(asdict(recipe) | {"processes": team.size})
        self.folder = team.from_leader(lambda: resumable_folder(out, "training", self.job))
        if workers():
            keep_decoded(example for part in self.corpus.parts for example in part.train)

    def scenes(self) -> Scenes:
        examples = (example for part in self.corpus.parts for example in part.targets)
        return Scenes(examples, self.recipe.target, ", ".join(self.recipe.data), self.recipe.target_px)

    def knowledge(self) -> Knowledge:
        examples = [example for part in self.corpus.parts for example in part.train]
        return Knowledge.of(example.load() for example in progress(examples, "reading greys"))

    def selection(self, budget: int) -> Selection | None:
        if not self.recipe.select_on:
            return None
        examples = spread([each for part in self.corpus.parts for each in part.validation], self.recipe.select_on)
        if not any(example.objects for example in examples):
            raise UserError("--select-on needs a set with a labelled val split; ad-yolo table makes one")
        return Selection(examples, self.steps, budget)

    def patches(self, against: str) -> list[Image]:
        """The given ones, or else some that are optimised against these weights."""
        return self.given or self.team.from_leader(lambda: [self._own_patch(against, n) for n in range(OWN_PATCHES)])

    def batches(
        self,
        patched_share: float = 0.0,
        put: Callable[[Generator, Crop], list[Box]] | None = None,
        disturb: Callable[[Generator, Crop], None] | None = augment.erase,
        full_every: int = 0,
        pick: Callable[[Generator], Sight] | None = None,
    ) -> Callable[[Generator, int], list[Crop]]:
        """With `full_every`, some steps have crops in which the largest objects are whole, up to the input's height.

        `pick` chooses among `scenes()` for most of the crops that bear a patch. With no `disturb`, nothing is done
        that could change which of two things is the brighter.
        """
        recipe, size = self.recipe, input_size(self.start)
        usual = recipe.crop or min(size)
        roomy = max(usual, min(*size, 1.3 * self.corpus.largest_share() * max(size)))
        alike = {part.classes: self.corpus.labelled_for(part.classes) for part in self.corpus.parts}

        def tile(rng: Generator, among: list[tuple[Example, Part]], shape: tuple[int, int]) -> Crop:
            return augment.crop(rng, self.corpus.draw(rng, among)[0], size, shape)

        def batch(rng: Generator, step: int) -> list[Crop]:
            full = full_every and step % full_every == full_every - 1
            rows, columns = (math.ceil(min(most, roomy if full else usual) / 32) * 32 for most in size)
            crops = []
            for slot in range(recipe.batch):
                bears = put and slot < max(1, round(patched_share * recipe.batch))
                if pick and bears and rng.random() < PICKED_SHARE:
                    sight = pick(rng)
                    (example, part), whole = self.corpus[sight.number], sight.box
                else:
                    (example, part), whole = self.corpus.draw(rng, self._with_target if bears else ()), None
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

    def stage(self, name: str, network: Network, lesson: Lesson) -> Network:
        """Trains and writes `name.pt`, unless an interrupted run already has."""
        result, state = self.folder / f"{name}.pt", self.folder / f"{name}.resume"
        if not self.team.from_leader(result.exists):
            lesson = replace(lesson, rate=self.recipe.rate or lesson.rate)
            trained = fit(network, lesson, self.recipe.seed, state, self.job, self.team)
            self.team.from_leader(lambda: self._write(trained, lesson, result))
        self.team.from_leader(lambda: state.unlink(missing_ok=True))
        return self.team.from_leader(lambda: read_network(result))

    def _write(self, network: Network, lesson: Lesson, path: Path) -> None:
        if lesson.guide:
            lesson.guide.write_log(self.folder / "kgat.csv")
        if lesson.selection:
            (self.folder / "selection.json").write_text(json.dumps(lesson.selection.scores, indent=2) + "\n")
        write_checkpoint(network, path)

    def _own_patch(self, weights: str, index: int) -> Image:
        recipe, path = self.recipe, self.folder / f"training-patch-{index}.png"
        if not path.exists():
            # Seeds far from those that people type, so that a patch made for testing is a new one.
            seed = (1_000_000 + OWN_PATCHES * recipe.seed + index) % 2**31
            settings = parse({"weights": weights, "target": recipe.target, "seed": seed})
            optimise_patch(
                PatchRecipe((weights,), steps=max(2, self.steps // 8), sizes=1, shapes=1), settings, path, self.scenes()
            )
        patch = load_patch(str(path))
        assert patch
        return patch.pixels
