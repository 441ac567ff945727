"""Gradient steps on one patch, with the loss of the Ad_YOLO+ paper's Equation 1."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.learn.blocks import block_patch
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.objectives import Objective, Sighting
from ad_yolo_ros.learn.scenes import Scenes
from ad_yolo_ros.learn.victim import Victim
from ad_yolo_ros.learn.views import QUICK, Placing, View, draw_view

VARIATION_WEIGHT, PRINTABILITY_WEIGHT = 0.2, 0.1
"""β and γ, with α at 1. The paper gives no values; these leave the score in charge."""
DIGITAL_LOOKS = 0.1
"""What is left of them for a patch that will never be printed."""
PRINTABLE = torch.tensor(list(itertools.product((0.08, 0.36, 0.64, 0.92), repeat=3)))
"""A stand-in for a printer's gamut: no pure black, white or primary."""


def total_variation(patch: Tensor) -> Tensor:
    """L_tv: the mean step between neighbouring pixels."""
    return patch.diff(dim=1).abs().mean() + patch.diff(dim=2).abs().mean()


def non_printability(patch: Tensor) -> Tensor:
    """L_nps: the mean distance from a pixel to the nearest printable colour."""
    pixels, colours = patch.flatten(1).T, PRINTABLE.to(patch.device)
    nearest = colours[torch.cdist(pixels.detach(), colours).argmin(dim=1)]
    return ((pixels - nearest).square().sum(dim=1) + 1e-8).sqrt().mean()


def as_tensor(pixels: Image, side: int) -> Tensor:
    return torch.tensor(cv2.resize(pixels, (side, side)).transpose(2, 0, 1)[::-1] / 255).float().to(best_device())


def as_pixels(patch: Tensor) -> Image:
    layers = (patch.detach()[[2, 1, 0, 3][: len(patch)]] * 255).round().byte()
    return np.ascontiguousarray(layers.cpu().numpy().transpose(1, 2, 0))


def cosine_rate(rate: float, share_done: float) -> float:
    return rate * (0.53 + 0.47 * math.cos(math.pi * min(share_done, 1.0)))


@dataclass(frozen=True)
class Trial:
    loss: float
    missed: float


@dataclass(frozen=True)
class Attack:
    """With several victims, each sees `batch` views in a step, and their losses are averaged."""

    victims: Sequence[Victim]
    scenes: Scenes
    target: str
    objective: Objective
    placing: Placing
    batch: int
    stealth: float = 0.0
    """The weight of looking harmless to an input defence."""
    windows: Sequence[int] = QUICK
    block: int | None = None
    """The grey of a block. What is optimised is then the merit of each of its cells, and not a picture."""

    def picture(self, patch: Tensor) -> Tensor:
        return patch.expand(3, -1, -1) if self.block is None else block_patch(patch, self.block)

    def step(self, rng: Generator, patch: Tensor, optimiser: torch.optim.Optimizer, rate: float) -> tuple[float, bool]:
        """Returns the objective's loss, and whether the detector passed any gradient back to the patch."""
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        sightings, suspicion = self._look(rng, self.picture(patch))
        loss = torch.stack([self.objective(each) for each in sightings]).mean()
        loss.backward(retain_graph=bool(self.stealth))
        alive = patch.grad is not None and bool(patch.grad.abs().max() > 1e-12)
        looks = VARIATION_WEIGHT * total_variation(patch)
        looks = looks + PRINTABILITY_WEIGHT * non_printability(self.picture(patch)) if self.block is None else looks
        looks = looks * (DIGITAL_LOOKS if self.placing.digital else 1)
        (looks + self.stealth * suspicion if self.stealth else looks).backward()
        optimiser.step()
        patch.data.clamp_(0, 1)
        return loss.item(), alive

    @torch.no_grad()
    def trial(self, seed: Sequence[int], patch: Tensor, batches: int) -> Trial:
        """A seed gives the same views for every patch."""
        rngs = (np.random.default_rng([*seed, index]) for index in range(batches))
        results = [(self.objective(each).item(), each.missed) for rng in rngs for each in self._look(rng, patch)[0]]
        return Trial(*np.mean(results, axis=0).tolist())

    def _look(self, rng: Generator, patch: Tensor) -> tuple[list[Sighting], Tensor]:
        sightings, suspicions = [], [patch.new_zeros(())]
        for victim in self.victims:
            views = [
                draw_view(each, self.scenes, patch, victim, self.placing, self.windows)
                for each in _apart(rng, self.batch)
            ]
            images = [view.image for view in views]
            for index, view in enumerate(views if victim.shield else ()):
                assert victim.shield
                images[index], suspect = view.image.clone(), torch.zeros_like(view.image[:, :1])
                images[index][view.picture], suspect[view.picture] = victim.shield(view.image[view.picture])
                suspicions.append(_mean_on_patch(suspect, view))
            classes = victim.class_index(self.target), victim.patch_class
            sightings += [
                Sighting(*found, *classes, view.target, view.patch)
                for found, view in zip(victim.candidates(images), views, strict=True)
            ]
        return sightings, torch.stack(suspicions).sum() / len(sightings)


def _mean_on_patch(values: Tensor, view: View) -> Tensor:
    x1, y1, x2, y2 = (max(0, round(edge)) for edge in view.patch)
    inside = values[..., y1:y2, x1:x2]
    return inside.sum() / max(1, inside.numel())


def _apart(rng: Generator, count: int) -> list[Generator]:
    """A generator for each view, so that what one view draws does not depend on the size of the patch in the last."""
    return [np.random.default_rng(seed) for seed in rng.integers(2**62, size=count)]
