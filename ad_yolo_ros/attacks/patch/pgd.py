"""`attack:=patch-pgd`: a patch that is optimised anew for each frame, through the letterbox and any input defence."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch

from ad_yolo_ros.attacks.base import Attack, AttackInput
from ad_yolo_ros.attacks.patch.ascent import sighted
from ad_yolo_ros.attacks.patch.eot import Views, view_of
from ad_yolo_ros.attacks.patch.files import shipped_against
from ad_yolo_ros.attacks.patch.objectives import hide, miss
from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.data.thermal import is_grey
from ad_yolo_ros.defences.base import defence_of
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.device import best_device
from ad_yolo_ros.models.tensors import as_pixels, as_tensor

SIDE, RATE, MOMENTUM = 96, 0.05, 0.7
WON = 0.9
"""A loss of `miss` this low is a miss by a wide margin, and more steps would not change recall."""


def _scroll(target: Box, place: Box, objective: str) -> int:
    """A picture that creeps sideways drags the defence's optical flow along: towards the target's middle, or away."""
    return 1 if (place.centre[0] < target.centre[0]) != (objective == "grow") else -1


class PatchPgd(Attack):
    """It starts from the best of its last patch and the shipped ones, so its steps add up over the frames."""

    bound, iterates = "patch", True

    def __init__(self, settings: AttackSettings) -> None:
        super().__init__(settings)
        file = read_model(settings.weights, settings)
        self._known = shipped_against({file.sha256, file.source_sha256}, settings)
        defence = defence_of(settings)
        self._victim, self._adversary = Victim.of_file(file, defence), defence.adversary()
        self._copy = Detector(settings.weights, settings) if self._adversary else None
        """It sees what the real one sees, and so knows where that will look next."""
        self._last: torch.Tensor | None = None
        if settings.threads:
            torch.set_num_threads(settings.threads)

    def observe(self, frame: Frame) -> None:
        if self._copy:
            self._copy(frame)

    def __call__(self, given: AttackInput) -> Image:
        settings, image, target, place = self.settings, given.image, given.target, given.place
        assert target
        assert place
        channels, enough = 1 if is_grey(image) else 3, 0 if given.ranked else WON
        turn = (settings.patch_angle_deg, None) if settings.patch_angle_deg else None
        view = Views.of([view_of(image, self._victim.letterbox(image.shape), target, place, SIDE, 0, turn)])
        starts = [as_tensor(each.for_target(image, target), SIDE) for each in self._known]
        if self._adversary and self._last is not None and settings.attack_objective != "hide":
            starts = []  # another start would undo the scrolling
            self._last = self._last.roll(_scroll(target, place, settings.attack_objective), dims=2)
        starts = [*([] if self._last is None else [self._last]), *starts] or [as_tensor(image[:1, :1] * 0 + 128, SIDE)]
        view, starts = view.to(starts[0].device), [each.mean(0, True) if channels == 1 else each for each in starts]

        beside = self._verifier_loss(image, target, place, turn)

        def judged(patch: torch.Tensor) -> tuple[torch.Tensor, float, bool]:
            """Of the 8-bit patch that it would be: what to descend, its rank among patches, and whether it has won."""
            rounded = patch + ((patch * 255).round() / 255 - patch).detach()
            seen, _ = sighted(self._victim, view, rounded.expand(1, 3, -1, -1), settings.target, settings.threshold)
            missing = miss(seen)
            loss = (missing + 0.3 * hide(seen)).sum()
            won = missing.item() < enough
            if beside is None:
                return loss, loss.item() - 100 * bool(seen.missed), won
            loss = beside(rounded.expand(1, 3, -1, -1)) + (0.3 * enough if won else 0.3 * loss)
            return loss, loss.item(), False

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

    def _verifier_loss(
        self, image: Image, target: Box, place: Box, turn: tuple[float, None] | None
    ) -> Callable[[torch.Tensor], torch.Tensor] | None:
        if not (adversary := self._adversary) or not self._copy:
            return None
        prior = self._copy.defence.next_prior() or target
        part, window, letterbox = adversary.view(image, prior)
        inside = (box.moved(-window.x1, -window.y1) for box in (target, place))
        view = Views.of([view_of(part, letterbox, next(inside), next(inside), SIDE, 0, turn)]).to(best_device())
        spans, objective = adversary.spans(prior), self.settings.attack_objective
        return lambda patch: adversary.loss(view.showing(patch)[0], spans, view.targets[0], objective)[0]
