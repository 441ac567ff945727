"""The inner maximum of the Ad_YOLO+ paper's Equation 6: patches optimised against the network as it trains."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator

from ad_yolo_ros.attacks.patch import objectives
from ad_yolo_ros.attacks.patch.ascent import Ascent, cosine_rate
from ad_yolo_ros.attacks.patch.eot import Placing
from ad_yolo_ros.attacks.patch.scenes import Scenes, Sight, build_of
from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.models.tensors import as_pixels, as_tensor
from ad_yolo_ros.training.distributed import ProcessGroup
from ad_yolo_ros.training.loader import ahead
from ad_yolo_ros.training.patterns import SIDE, pattern

ROUND_STEPS = 50
BATCH, ATTACK_STEPS, CROPS_A_LINE = 4, 100, 12
OBJECTIVES = (
    "evade", "miss", "shrink", "evade", "miss", "evade", "grow",
    "miss", "evade", "misclassify", "miss", "evade", "hide",
)  # fmt: skip
CANDIDATES = 8
FIRST_RATES, FURTHER_RATES = (0.03, 0.1), (0.015, 0.05)
REFINED_SHARE = 0.35
"""How often a patch that goes on gets twice the pixels a side. Against a hard network, coarse to fine is what wins."""
RARE = 0.02
"""A kind of view with less than this share of the targets is attacked less often, however weak."""
CUT = 0.2
"""So are targets that the edge cuts. A follower seldom sees them, and little of them is left to see."""


class PatchPool:
    """It keeps every patch. In each round, each process adds new ones, and takes as many old ones further.

    An old one is that which does most harm now, so some lines of patches get thousands of steps. Each attack is on
    one kind of view, and most are on the kinds in which the last ones won.
    """

    def __init__(self, given: Sequence[Image], scenes: Scenes, recipe: Recipe, group: ProcessGroup) -> None:
        """`recipe` is the training's. A larger batch gets more patches a round, which a GPU makes side by side."""
        self.patches = list(given)
        self._target, self._steps, self._seed = recipe.target, recipe.attack_steps or ATTACK_STEPS, recipe.seed
        self.round_steps, self._lines = recipe.round_steps or ROUND_STEPS, max(1, recipe.batch // CROPS_A_LINE)
        self._team, self._channels = group, 1 if scenes.is_grey else 3
        self._given, self._kinds = list(given), scenes.by_kind()
        self._views = list(self._kinds.values())
        self._made_for = [-1] * len(given)
        self._harm = np.full(len(self._views), 0.5)
        self._common = np.array(
            [min(len(views) / len(scenes) / RARE, 1) * (CUT if cut else 1) for (_, cut), views in self._kinds.items()]
        )
        self.fresh_loss = math.nan
        """The attacker's loss on this round's patches. It rises as the network hardens."""

    def fresh(self, target: Box | None = None) -> list[Image]:
        """The newest, or the newest that were made for views like this one."""
        kinds = [index for index, (build, _) in enumerate(self._kinds) if target and build == build_of(target)]
        return [patch for kind in kinds for patch in self._line(kind)] or self.patches[
            -2 * self._lines * self._team.size :
        ]

    def pick(self, rng: Generator) -> Sight:
        return self._views[self._weak_kind(rng)].pick(rng)

    def cutting(self, rng: Generator) -> Image:
        """A piece of a picture, with a target or a part of one. The strongest patches look like these."""
        image, target, _ = self._views[self._weak_kind(rng)].draw(rng)
        side = max(2, round(min(target.width, target.height) * math.exp(rng.uniform(-0.2, 0.9))))
        x, y = (target.centre + rng.uniform(-0.7, 0.7, 2) * (target.width, target.height / 4)).tolist()
        piece = cv2.getRectSubPix(image, (side, side), (x, y))
        return np.asarray(cv2.resize(piece, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)

    def rounds(self, steps: range) -> list[range]:
        """These steps, cut where the pool is renewed."""
        starts = [step for step in steps if step == steps.start or self.is_due(step)]
        return [range(*pair) for pair in itertools.pairwise([*starts, steps.stop])]

    def is_due(self, step: int) -> bool:
        return step % self.round_steps == 0

    def renew(self, step: int, victim: Victim) -> None:
        rng = np.random.default_rng([self._seed, 2, step, self._team.rank])
        turn, own = 2 * (step // self.round_steps * self._team.size + self._team.rank), []
        for goes_on in (False, True):
            kinds = [self._weak_kind(rng) for _ in range(self._lines)]
            attack = self._attack(rng, victim, kinds, turn + goes_on)
            if goes_on and self.patches:
                patches = self._optimised(rng, attack, self._most_harmful(rng, attack, kinds), FURTHER_RATES)
            else:
                patches = self._optimised(rng, attack, self._new_starts(rng), FIRST_RATES)
            _, trials = attack.trial([attack.draw(rng, patches.shape[-1]) for _ in range(4)], patches)
            own += list(zip(map(as_pixels, patches), kinds, trials, strict=True))
        made = [each for theirs in self._team.gather(own) for each in theirs]
        for pixels, kind, trial in made:
            self.patches.append(pixels)
            self._made_for.append(kind)
            self._harm[kind] += 0.4 * (trial.missed - self._harm[kind])
        self.fresh_loss = min(trial.loss for *_, trial in made)

    def state_dict(self) -> dict[str, Any]:
        patches = [torch.from_numpy(patch.copy()) for patch in self.patches]
        return {"patches": patches, "made_for": self._made_for, "harm": self._harm.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.patches = [patch.numpy() for patch in state["patches"]]
        self._made_for, self._harm = state["made_for"], np.array(state["harm"])

    def _weak_kind(self, rng: Generator) -> int:
        odds = (self._harm + 0.08) * self._common
        return int(rng.choice(len(odds), p=odds / odds.sum()))

    def _line(self, kind: int) -> list[Image]:
        return [patch for patch, made_for in zip(self.patches, self._made_for, strict=True) if made_for == kind][-3:]

    def _attack(self, rng: Generator, victim: Victim, kinds: Sequence[int], turn: int) -> Ascent:
        ratio = 0.3 if rng.random() < 0.7 else rng.uniform(0.3, 0.45)
        objective = objectives.OBJECTIVES[OBJECTIVES[turn % len(OBJECTIVES)]]
        stealth = float(rng.choice([1, 4])) if victim.surrogate else 0.0
        placing = Placing(ratio, digital=bool(rng.random() < 0.7))
        lines = [self._views[kind] for kind in kinds]
        return Ascent([victim], lines, self._target, objective, placing, BATCH * len(lines), stealth)

    def _most_harmful(self, rng: Generator, attack: Ascent, kinds: Sequence[int]) -> torch.Tensor:
        """For each line: among its own last patches, a given one and some older ones."""
        rivals = []
        for kind in kinds:
            given = [self._given[int(rng.integers(len(self._given)))]] if self._given else []
            older = [self.patches[index] for index in rng.integers(len(self.patches), size=CANDIDATES)]
            rivals.append([*self._line(kind), *given, *older][:CANDIDATES])
        batches = [attack.draw(rng, SIDE) for _ in range(2)]
        trials = [attack.trial(batches, _stacked(each, SIDE))[1] for each in zip(*rivals, strict=True)]
        best = [own[int(np.argmin([each[line].loss for each in trials]))] for line, own in enumerate(rivals)]
        return _stacked(best, min(SIDE, max(map(len, best)) * (2 if rng.random() < REFINED_SHARE else 1)))

    def _optimised(
        self, rng: Generator, attack: Ascent, start: torch.Tensor, rates: tuple[float, float]
    ) -> torch.Tensor:
        patches, rate = start[:, : self._channels].clone().requires_grad_(True), math.exp(rng.uniform(*np.log(rates)))
        optimiser, seed = torch.optim.Adam([patches], rate), int(rng.integers(2**31))
        batches = ahead(
            lambda step: attack.draw(np.random.default_rng([seed, step]), start.shape[-1]), range(self._steps)
        )
        for step, drawn in enumerate(batches):
            attack.step(drawn, patches, optimiser, cosine_rate(rate, step / self._steps))
        return attack.pictures(patches).detach()

    def _new_starts(self, rng: Generator) -> torch.Tensor:
        """A coarse patch gets far in few steps, and a fine one has more room."""
        side = int(rng.choice([SIDE // 4, SIDE // 4, SIDE // 2, SIDE]))

        def start() -> Image:
            grey, noise = np.full((side, side, 3), 128, np.uint8), rng.integers(51, 205, (side, side, 3), np.uint8)
            starts = grey, grey, self.cutting(rng), self.cutting(rng), noise, pattern(rng)
            return starts[int(rng.integers(len(starts)))]

        return _stacked([start() for _ in range(self._lines)], side)


def _stacked(patches: Sequence[Image], side: int) -> torch.Tensor:
    return torch.stack([as_tensor(each, side) for each in patches])
