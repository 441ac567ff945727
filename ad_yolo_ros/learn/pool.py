"""The inner maximum of the Ad_YOLO+ paper's Equation 6: patches optimised against the network as it trains."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.learn import objectives
from ad_yolo_ros.learn.ascent import Attack, as_pixels, as_tensor, cosine_rate
from ad_yolo_ros.learn.network import Network
from ad_yolo_ros.learn.patterns import SIDE, pattern
from ad_yolo_ros.learn.scenes import Scenes, build_of
from ad_yolo_ros.learn.team import Team
from ad_yolo_ros.learn.victim import Shield, Victim
from ad_yolo_ros.learn.views import Placing

ROUND_STEPS = 50
BATCH, ATTACK_STEPS = 4, 100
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
    """It keeps every patch. In each round, each process adds a new one, and takes an old one further.

    The old one is that which does most harm now, so some lines of patches get thousands of steps. Each attack is on
    one kind of view, and most are on the kinds in which the last ones won.
    """

    def __init__(self, given: Sequence[Image], scenes: Scenes, target: str, steps: int, seed: int, team: Team) -> None:
        self.patches = list(given)
        self._target, self._steps, self._seed, self._team = target, steps or ATTACK_STEPS, seed, team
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
        return [patch for kind in kinds for patch in self._line(kind)] or self.patches[-2 * self._team.size :]

    def pick(self, rng: Generator) -> tuple[int, Example, Box]:
        return self._views[self._weak_kind(rng)].pick(rng)

    def cutting(self, rng: Generator) -> Image:
        """A piece of a picture, with a target or a part of one. The strongest patches look like these."""
        image, target = self._views[self._weak_kind(rng)].draw(rng)
        side = max(2, round(min(target.width, target.height) * math.exp(rng.uniform(-0.2, 0.9))))
        x, y = (target.centre + rng.uniform(-0.7, 0.7, 2) * (target.width, target.height / 4)).tolist()
        piece = cv2.getRectSubPix(image, (side, side), (x, y))
        return np.asarray(cv2.resize(piece, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)

    @staticmethod
    def is_due(step: int) -> bool:
        return step % ROUND_STEPS == 0

    def renew(self, step: int, network: Network, shield: Shield | None = None) -> None:
        victim, rng = Victim.of_network(network), np.random.default_rng([self._seed, 2, step, self._team.rank])
        victim.shield = shield
        turn, own = 2 * (step // ROUND_STEPS * self._team.size + self._team.rank), []
        for goes_on in (False, True):
            kind = self._weak_kind(rng)
            attack = self._attack(rng, victim, kind, turn + goes_on)
            if goes_on and self.patches:
                pixels = self._optimised(rng, attack, self._most_harmful(rng, attack, kind), FURTHER_RATES)
            else:
                pixels = self._optimised(rng, attack, self._new_start(rng), FIRST_RATES)
            own.append((pixels, kind, attack.trial([int(rng.integers(2**31))], as_tensor(pixels, SIDE), 4)))
        made = [each for pair in self._team.gather(own) for each in pair]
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

    def _attack(self, rng: Generator, victim: Victim, kind: int, turn: int) -> Attack:
        ratio = 0.3 if rng.random() < 0.7 else rng.uniform(0.3, 0.45)
        objective = objectives.OBJECTIVES[OBJECTIVES[turn % len(OBJECTIVES)]]
        stealth = float(rng.choice([1, 4])) if victim.shield else 0.0
        placing = Placing(ratio, digital=bool(rng.random() < 0.7))
        return Attack([victim], self._views[kind], self._target, objective, placing, BATCH, stealth)

    def _most_harmful(self, rng: Generator, attack: Attack, kind: int) -> torch.Tensor:
        older = [self.patches[index] for index in rng.permutation(len(self.patches))[: CANDIDATES // 2]]
        given = [self._given[int(rng.integers(len(self._given)))]] if self._given else []
        seed = [int(rng.integers(2**31))]
        best = min(
            (*self._line(kind), *given, *older), key=lambda pixels: attack.trial(seed, as_tensor(pixels, SIDE), 2).loss
        )
        return as_tensor(best, min(SIDE, len(best) * (2 if rng.random() < REFINED_SHARE else 1)))

    def _optimised(self, rng: Generator, attack: Attack, start: torch.Tensor, rates: tuple[float, float]) -> Image:
        patch, rate = start.requires_grad_(True), math.exp(rng.uniform(*np.log(rates)))
        optimiser = torch.optim.Adam([patch], rate)
        for step in range(self._steps):
            attack.step(rng, patch, optimiser, cosine_rate(rate, step / self._steps))
        return as_pixels(patch)

    def _new_start(self, rng: Generator) -> torch.Tensor:
        """A coarse patch gets far in few steps, and a fine one has more room."""
        side = int(rng.choice([SIDE // 4, SIDE // 4, SIDE // 2, SIDE]))
        grey, noise = np.full((side, side, 3), 128, np.uint8), rng.integers(51, 205, (side, side, 3), np.uint8)
        starts = grey, grey, self.cutting(rng), self.cutting(rng), noise, pattern(rng)
        return as_tensor(starts[rng.integers(len(starts))], side)
