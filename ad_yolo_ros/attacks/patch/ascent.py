"""Gradient steps on a set of patches, with the loss of the Ad_YOLO+ paper's Equation 1."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.attacks.patch.eot import QUICK, WHOLE, Placing, Views, draw_views
from ad_yolo_ros.attacks.patch.objectives import THRESHOLD, Objective, Sighting
from ad_yolo_ros.attacks.patch.scenes import Scenes
from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.attacks.pixel.aip import CELL_PX, block_patch
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.defences.double_mask.adversary import Adversary
from ad_yolo_ros.models.device import best_device
from ad_yolo_ros.report.results import Trial

VARIATION_WEIGHT, PRINTABILITY_WEIGHT = 0.2, 0.1
"""β and γ, with α at 1. The paper gives no values; these leave the score in charge."""
DIGITAL_LOOKS = 0.1
"""What is left of them for a patch that will never be printed."""
PRINTABLE = torch.tensor(list(itertools.product((0.08, 0.36, 0.64, 0.92), repeat=3)))
"""A stand-in for a printer's gamut: no pure black, white or primary."""


def total_variation(patch: Tensor) -> Tensor:
    """L_tv: the mean step between neighbouring pixels."""
    return patch.diff(dim=-2).abs().mean() + patch.diff(dim=-1).abs().mean()


def non_printability(patch: Tensor) -> Tensor:
    """L_nps: the mean distance from a pixel to the nearest printable colour."""
    pixels, colours = patch.movedim(-3, -1).reshape(-1, 3), PRINTABLE.to(patch.device)
    nearest = colours[torch.cdist(pixels.detach(), colours).argmin(dim=1)]
    return ((pixels - nearest).square().sum(dim=1) + 1e-8).sqrt().mean()


def cosine_rate(rate: float, share_done: float) -> float:
    return rate * (0.53 + 0.47 * math.cos(math.pi * min(share_done, 1.0)))


def sighted(
    victim: Victim, views: Views, patches: Tensor, target: str, threshold: float = THRESHOLD
) -> tuple[Sighting, Tensor]:
    """What the victim finds in each view, and how suspect the patch there looks to its input defence."""
    images, suspicions = views.showing(patches), patches.new_zeros(len(views.owners))
    if victim.surrogate:
        shown, images = images, images.clone()
        for index, (picture, patch) in enumerate(zip(views.pictures.tolist(), views.patches.tolist(), strict=True)):
            suspect, part = torch.zeros_like(shown[:1, :1]), _pixels_in(picture)
            images[index : index + 1][part], suspect[part] = victim.surrogate(shown[index : index + 1][part])
            suspicions[index] = suspect[_pixels_in(patch)].sum() / max(1, suspect[_pixels_in(patch)].numel())
    found = victim.model.predict(images)
    return Sighting.of(found, victim.model.names, target, views.targets, views.patches, threshold), suspicions


def _pixels_in(box: Sequence[float]) -> tuple[slice, ...]:
    x1, y1, x2, y2 = (max(0, round(edge)) for edge in box)
    return np.s_[:, :, y1:y2, x1:x2]


Drawn = list[list[Views]]
"""For each victim."""


@dataclass(frozen=True)
class Ascent:
    """Each of `lines` has a patch of its own, and its `shares` of the `batch` views that each victim sees in a step."""

    victims: Sequence[Victim]
    lines: Sequence[Scenes]
    target: str
    objective: Objective
    placing: Placing
    batch: int
    stealth: float = 0.0
    """The weight of looking harmless to an input defence."""
    windows: Sequence[int] = QUICK
    block: int | None = None
    """The grey of a block. What is optimised is then the merit of each of its cells, and not a picture."""
    shares: Sequence[float] = ()

    def pictures(self, patches: Tensor) -> Tensor:
        return patches.expand(-1, 3, -1, -1) if self.block is None else block_patch(patches[0], self.block)[None]

    def draw(self, rng: Generator, side: int) -> Drawn:
        """A generator's state gives the same views for every patch. A GPU is fastest on views of one shape."""
        edges = np.cumsum(self.shares or [1] * len(self.lines))
        owners = np.searchsorted(edges, (np.arange(self.batch) + rng.random()) * edges[-1] / self.batch).tolist()
        lines, side = [(owner, self.lines[owner]) for owner in owners], side * (1 if self.block is None else CELL_PX)
        windows = WHOLE if best_device().type == "cuda" else self.windows
        return [draw_views(rng, lines, side, victim, self.placing, windows) for victim in self.victims]

    def step(
        self, drawn: Drawn, patches: Tensor, optimiser: torch.optim.Optimizer, rate: float, as_one: bool = False
    ) -> tuple[float, bool]:
        """Returns the objective's loss, and whether the detector passed any gradient back to the patches."""
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        shown = self.pictures(patches.mean(dim=0).expand_as(patches) if as_one else patches)
        losses, _, _, suspicions = self._look(drawn, shown)
        losses.mean().backward(retain_graph=bool(self.stealth))
        alive = patches.grad is not None and bool(patches.grad.abs().max() > 1e-12)
        looks = VARIATION_WEIGHT * total_variation(patches)
        looks = looks + PRINTABILITY_WEIGHT * non_printability(self.pictures(patches)) if self.block is None else looks
        looks = looks * (DIGITAL_LOOKS if self.placing.digital else 1)
        (looks + self.stealth * suspicions.mean() if self.stealth else looks).backward()
        optimiser.step()
        patches.data.clamp_(0, 1)
        return losses.mean().item(), alive

    @torch.no_grad()
    def trial(self, batches: Iterable[Drawn], pictures: Tensor) -> tuple[Trial, list[Trial]]:
        """Over all the views, and over those of each patch. One that had none has not been missed."""
        looks = [self._look(drawn, pictures)[:3] for drawn in batches]
        losses, missed, owners = (torch.cat(each).cpu().numpy() for each in zip(*looks, strict=True))
        counts = np.bincount(owners, minlength=len(pictures)).clip(min=1)
        means = (np.bincount(owners, each, len(pictures)) / counts for each in (losses, missed))
        return Trial(float(losses.mean()), float(missed.mean())), [
            Trial(*pair) for pair in np.array([*means]).T.tolist()
        ]

    def _look(self, drawn: Drawn, pictures: Tensor) -> list[Tensor]:
        """For each view: its loss, whether the target is missed, its patch's number, and how suspect that looks."""
        found: list[tuple[Tensor, ...]] = []
        for victim, groups in zip(self.victims, drawn, strict=True):
            for views in (each.to(pictures.device) for each in groups):
                if victim.adversary:
                    found.append(self._through_verifier(victim.adversary, views, pictures))
                    continue
                seen, suspicions = sighted(victim, views, pictures, self.target)
                found.append((self.objective(seen), seen.missed, views.owners, suspicions))
        return [torch.cat(each) for each in zip(*found, strict=True)]

    def _through_verifier(self, adversary: Adversary, views: Views, pictures: Tensor) -> tuple[Tensor, ...]:
        judged = []
        for crop, target, patch in zip(views.showing(pictures), views.targets, views.patches.tolist(), strict=True):
            aspect = Box(*patch).height / Box(*patch).width  # a square is squeezed as its prior is
            spans = adversary.spans(Box(0, 0, 100 * aspect, 100))
            judged.append(adversary.loss(crop, spans, target, self.objective.__name__))
        losses, missed = (torch.stack(each) for each in zip(*judged, strict=True))
        return losses, missed, views.owners, torch.zeros_like(losses)
