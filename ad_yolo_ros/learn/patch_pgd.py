"""`attack:=patch-pgd`: a patch that is optimised anew for each frame, through the letterbox and any input defence."""

from __future__ import annotations

import math

import torch

from ad_yolo_ros.attack.patches import Patch
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.learn.ascent import as_pixels, as_tensor, sighted
from ad_yolo_ros.learn.objectives import hide, miss
from ad_yolo_ros.learn.shields import shield_of
from ad_yolo_ros.learn.victim import Victim
from ad_yolo_ros.learn.views import Views, view_of

SIDE, RATE, MOMENTUM = 96, 0.05, 0.7
WON = 0.9
"""A loss of `miss` this low is a miss by a wide margin, and more steps would not change recall."""


class PatchPgd:
    """It starts from the best of its last patch and the `known` ones, so its steps add up over the frames."""

    def __init__(self, model: ModelFile, settings: Settings, known: list[Patch], stops_early: bool) -> None:
        self._settings, self._known, self._enough = settings, known, WON if stops_early else 0
        self._victim = Victim.of_file(model, shield_of(settings))
        self._last: torch.Tensor | None = None
        if settings.threads:
            torch.set_num_threads(settings.threads)

    def __call__(self, image: Image, target: Box, place: Box) -> Image:
        settings, channels = self._settings, 1 if is_grey(image) else 3
        turn = (settings.patch_angle_deg, None) if settings.patch_angle_deg else None
        view = Views.of([view_of(image, self._victim.letterbox(image.shape), target, place, SIDE, 0, turn)])
        starts = [as_tensor(each.for_target(image, target), SIDE) for each in self._known]
        starts = [*([] if self._last is None else [self._last]), *starts] or [as_tensor(image[:1, :1] * 0 + 128, SIDE)]
        view, starts = view.to(starts[0].device), [each.mean(0, True) if channels == 1 else each for each in starts]

        def judged(patch: torch.Tensor) -> tuple[torch.Tensor, float, bool]:
            """Of the 8-bit patch that it would be: what to descend, its rank among patches, and whether it has won."""
            rounded = patch + ((patch * 255).round() / 255 - patch).detach()
            seen, _ = sighted(self._victim, view, rounded.expand(1, 3, -1, -1), settings.target, settings.threshold)
            missing = miss(seen)
            loss = (missing + 0.3 * hide(seen)).sum()
            return loss, loss.item() - 100 * bool(seen.missed), missing.item() < self._enough

        best, lowest, won = starts[0], math.inf, False
        for start in starts:
            with torch.no_grad():
                _, rank, wins = judged(start)
            if rank < lowest:
                best, lowest, won = start, rank, wins
            if won:
                break
        patch, push = best, torch.zeros_like(best)
        for step in range(0 if won else settings.attack_steps + 1):
            patch = patch.detach().requires_grad_(step < settings.attack_steps)
            loss, rank, won = judged(patch)
            if rank < lowest:
                best, lowest = patch.detach(), rank
            if won or step == settings.attack_steps:
                break
            (slope,) = torch.autograd.grad(loss, patch)
            push = MOMENTUM * push + slope / slope.abs().mean().clamp(min=1e-30)
            patch = (patch - RATE * (1 - 0.8 * step / settings.attack_steps) * push.sign()).clamp(0, 1)
        self._last = best.expand(3, -1, -1)
        return as_pixels(self._last)
