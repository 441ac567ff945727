"""Trains the verifier of `defence:=double-mask`, on crops around priors that are a little off, and on backgrounds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ad_yolo_ros.attacks.compositor import paste, scaled
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import MIN_SIDE_PX, Image
from ad_yolo_ros.data.decoded import keep_decoded, picture_of
from ad_yolo_ros.data.example import ANY_CLASS, stretched
from ad_yolo_ros.data.thermal import greyed, is_grey
from ad_yolo_ros.defences.double_mask.masks import (
    CELLS,
    SIDE_PX,
    TOKENS,
    Spans,
    crop_of,
    guarded_spans,
    pairs_of,
    window_of,
)
from ad_yolo_ros.defences.double_mask.network import VerifierNetwork
from ad_yolo_ros.defences.double_mask.verifier import FORMAT, KIND
from ad_yolo_ros.models.onnx_graph import traced, write_graph
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training import augment
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.methods.base import Forward, Step, TrainingMethod
from ad_yolo_ros.training.patterns import pattern
from ad_yolo_ros.training.schedule import Schedule

RATE, PAIRS, SINGLES = 4e-3, 24, 6
"""Of a crop's pairs, a step draws this many; in `SINGLES` of them both masks are the same."""
BACKGROUND_SHARE, PATCHED_SHARE, CUT_SHARE, PIECE_SHARE = 0.3, 0.35, 0.06, 0.1
JITTERS = (0.04, 0.08, 0.08, 0.13, 0.13, 0.22)
"""Of a prior's place and size, in shares of the target's. The wide ones teach it to pull a dragged prior back."""
THERE_IOU, NEAR_IOU, AWAY_IOU = 0.55, 0.15, 0.15
BOX_GAIN, WORST_GAIN, VOTE_GAIN = 80.0, 0.25, 0.5


@dataclass
class Sample(Crop):
    """Its one object, if it has any, is in shares of the crop, and has as its score its IoU with the prior."""

    spans: Spans = (CELLS, CELLS)


class DoubleMaskMethod(TrainingMethod):
    needs_target, trains_detector = True, False

    def prepare_model(self) -> nn.Module:
        dataset, target = self.training.dataset, self.recipe.target
        keep_decoded(example for part in dataset.parts for example in part.train)
        self._pictures = [example for example, _ in dataset.having(target)]
        self._patterns = [pattern(np.random.default_rng([self.recipe.seed, index])) for index in range(300)]
        self.batch = lambda rng, _: list(itertools.islice(self._samples(rng), self.recipe.batch))
        return VerifierNetwork()

    def schedule(self) -> Schedule:
        return Schedule(RATE)

    def training_step(self, forward: Forward, crops: list[Crop], step: int, rng: Generator) -> Step:
        visible, pixels = [], pixels_of([crop.image for crop in crops])
        for crop in crops:
            assert isinstance(crop, Sample)
            pairs = pairs_of(crop.spans)
            one, other = rng.integers(len(pairs.numbers), size=(2, PAIRS))
            other[:SINGLES] = one[:SINGLES]
            visible.append(pairs.visible[pairs.numbers[one, other]])
        answers, votes = forward(pixels / 255, torch.from_numpy(np.stack(visible)).to(pixels.device))
        truth = pixels.new_tensor(
            [(*crop.objects[0].box, crop.objects[0].score) if crop.objects else [0] * 5 for crop in crops]
        )
        errors, logits, iou = (answers[..., :4] - truth[:, None, :4]).abs(), answers[..., 4], truth[:, 4]
        # At first the worst pair would only teach it to answer with the prior, which no pair can get far wrong.
        worst = WORST_GAIN * min(1, max(0, 2.5 * step / self.training.steps - 0.5))
        misfit = (1 - worst) * errors.mean(dim=(1, 2)) + worst * errors.amax(dim=1).mean(dim=1)
        misfit = misfit + VOTE_GAIN * _vote_errors(votes, truth[:, :4])
        # On a target every pair must say yes. On a background, one no in each row is enough: the single mask's.
        denied = functional.softplus(-logits.amin(dim=1)) + functional.softplus(-logits).mean(dim=1)
        wrong = functional.softplus(logits)
        confirmed = wrong[:, :SINGLES].mean(dim=1) + wrong[:, :SINGLES].amax(dim=1) + 0.3 * wrong.mean(dim=1)
        return Step(
            BOX_GAIN * misfit * (iou > NEAR_IOU) * (0.3 + iou) / 2 + denied * (iou > THERE_IOU) + confirmed * (iou == 0)
        )

    def finalize(self, model: Any) -> None:
        inputs = {"crops": torch.zeros(1, 3, SIDE_PX, SIDE_PX), "visible": torch.ones(1, 3, len(TOKENS))}
        axes = {"crops": {0: "crops"}} | {name: {0: "crops", 1: "pairs"} for name in ("visible", "answers")}
        metadata = {"task": KIND, "format": FORMAT, "target": self.recipe.target, **self.training.start.notes}
        write_graph(traced(model.eval(), inputs, ["answers"], axes), metadata, self.training.folder / "verifier.onnx")

    def _samples(self, rng: Generator) -> Iterator[Crop]:
        """Two from each picture, which halves the decoding."""
        for index in itertools.islice(
            iter(lambda: int(rng.integers(len(self._pictures))), None), 100 * self.recipe.batch
        ):
            image, example = picture_of(self._pictures[index]), self._pictures[index]
            objects = stretched((*example.objects, *example.ignored), image.shape[1], image.shape[0])
            every = [each.box for each in objects if each.is_a(self.recipe.target) or each.label == ANY_CLASS]
            own = (each for each in objects[: len(example.objects)] if each.is_a(self.recipe.target))
            if boxes := [each.box for each in own if min(each.box.width, each.box.height) >= MIN_SIDE_PX]:
                sizes = np.sqrt([box.area for box in boxes])
                for chosen in rng.choice(len(boxes), 2, p=sizes / sizes.sum()):
                    yield self._sample(rng, image, boxes[chosen], every)
        raise UserError(f"too few pictures have a '{self.recipe.target}' of {MIN_SIDE_PX} pixels or more")

    def _sample(self, rng: Generator, image: Image, target: Box, every: Sequence[Box]) -> Sample:
        away = _background(rng, image, target, every) if rng.random() < BACKGROUND_SHARE else None
        if not away and rng.random() < CUT_SHARE:
            image, target = _cut_by_the_edge(rng, image, target)
        prior = away or _jittered(rng, _piece(rng, target) if rng.random() < PIECE_SHARE else target)
        window = window_of(prior)
        pixels = crop_of(image, window)
        seen = target.moved(-window.x1, -window.y1).scaled(1 / window.width, 1 / window.height)
        if rng.random() < 0.12:  # as a far one looks
            pixels = scaled(scaled(pixels, int(rng.integers(20, 50))), SIDE_PX)
        if rng.random() < PATCHED_SHARE:
            host = Box.around(0.5, 0.5, prior.width / window.width, prior.height / window.height) if away else seen
            side = math.sqrt(rng.uniform(0.15, 0.38) * (away or target).area)
            centre = host.centre + rng.normal(0, 0.15, 2) * (host.width, host.height)
            place = Box.around(
                *SIDE_PX * centre, *np.maximum(SIDE_PX * side / np.array([window.width, window.height]), 2)
            )
            paste(pixels, self._patterns[int(rng.integers(len(self._patterns)))], Box(*map(round, place)))
        pixels = greyed(pixels) if is_grey(image[::16, ::16]) else augment.as_another_camera(rng, pixels)
        if rng.random() < 0.5:
            pixels, seen = np.ascontiguousarray(pixels[:, ::-1]), Box(1 - seen.x2, seen.y1, 1 - seen.x1, seen.y2)
        ratio = 0.3 if rng.random() < 0.8 else rng.uniform(0.08, 0.5)
        objects = [] if away else [Detection(seen, self.recipe.target, max(prior.iou(target), 1e-3))]
        return Sample(pixels, objects, spans=guarded_spans(prior, ratio))


def _vote_errors(votes: Tensor, truth: Tensor) -> Tensor:
    """Of the tokens that see an edge, about that edge."""
    tokens, box = votes.new_tensor(TOKENS / CELLS), truth[:, None]
    on_it = ((tokens[:, :2] < box[..., 2:]) & (box[..., :2] < tokens[:, 2:])).all(dim=2, keepdim=True)
    sees = on_it & (tokens[:, [0, 1, 0, 1]] - 0.04 < box) & (box < tokens[:, [2, 3, 2, 3]] + 0.04)
    return ((votes - box).abs() * sees).sum(dim=(1, 2)) / sees.sum(dim=(1, 2)).clamp(min=1)


def _jittered(rng: Generator, target: Box) -> Box:
    right, down, growth, stretch = rng.normal(0, JITTERS[int(rng.integers(len(JITTERS)))], 4) * (0.8, 0.8, 1.2, 0.6)
    x, y = target.moved(right * target.width, down * target.height).centre
    return Box.around(x, y, target.width * math.exp(growth + stretch), target.height * math.exp(growth - stretch))


def _piece(rng: Generator, target: Box) -> Box:
    """Such as a patch leaves to a detector. The verifier must grow it to the whole."""
    shares, sides = rng.uniform((0.3, 0.6), (0.7, 1.0)), np.array([target.width, target.height])
    return Box.around(*(target.centre + rng.uniform(-0.5, 0.5, 2) * (1 - shares) * sides), *(shares * sides))


def _background(rng: Generator, image: Image, target: Box, every: Sequence[Box]) -> Box | None:
    """Half of them lie near the target, where it might just have been."""
    for _ in range(10):
        width, height = np.array([target.width, target.height]) * math.exp(rng.normal(0, 0.4))
        near = target.centre + rng.normal(0, 1.2, 2) * (width, 0.6 * height)
        x, y = near if rng.random() < 0.5 else rng.uniform(0, image.shape[1::-1])
        box = Box.around(x, y, width, height)
        inside = box.covered_by(Box(0, 0, image.shape[1], image.shape[0])) > 0.7
        if inside and all(box.iou(each) < AWAY_IOU and box.covered_by(each) < 0.6 for each in every):
            return box
    return None


def _cut_by_the_edge(rng: Generator, image: Image, target: Box) -> tuple[Image, Box]:
    share, side = rng.uniform(0, 0.45), rng.integers(3)
    if side == 0:
        left = max(0, int(target.x1 + share * target.width))
        return image[:, left:], target._replace(x1=left).moved(-left, 0)
    if side == 1:
        right = max(1, int(target.x2 - share * target.width))
        return image[:, :right], target._replace(x2=right)
    bottom = max(1, int(target.y2 - share * target.height))
    return image[:bottom], target._replace(y2=bottom)
