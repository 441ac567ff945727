"""The inner maximum of the Ad_YOLO+ paper's Equation 6: patches optimised against the network as it trains."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.learn import objectives
from ad_yolo_ros.learn.ascent import Attack, as_pixels, as_tensor, cosine_rate
from ad_yolo_ros.learn.network import Network
from ad_yolo_ros.learn.patterns import SIDE, pattern
from ad_yolo_ros.learn.scenes import Scenes
from ad_yolo_ros.learn.team import Team
from ad_yolo_ros.learn.victim import Shield, Victim
from ad_yolo_ros.learn.views import Placing

ROUND_STEPS = 50
BATCH = 4
OBJECTIVES = ("miss", "shrink", "miss", "evade", "miss", "grow", "hide", "shrink", "miss", "misclassify", "evade")
CANDIDATES = 8


class PatchPool:
    """It keeps every patch. In each round, each process adds a new one, and takes an old one further.

    The old one is that which does most harm now, so some lines of patches get thousands of steps.
    """

    def __init__(self, given: Sequence[Image], scenes: Scenes, target: str, steps: int, seed: int, team: Team) -> None:
        self.patches = list(given)
        self._scenes, self._target, self._steps, self._seed, self._team = scenes, target, steps, seed, team
        self.fresh_loss = math.nan
        """The attacker's loss on this round's patches. It rises as the network hardens."""

    @property
    def fresh(self) -> list[Image]:
        return self.patches[-2 * self._team.size :]

    @staticmethod
    def is_due(step: int) -> bool:
        return step % ROUND_STEPS == 0

    def renew(self, step: int, network: Network, shield: Shield | None = None) -> None:
        victim, rng = Victim.of_network(network), np.random.default_rng([self._seed, 2, step, self._team.rank])
        victim.shield = shield
        turn = 2 * (step // ROUND_STEPS * self._team.size + self._team.rank)
        first, second = (self._attack(rng, victim, turn + index) for index in range(2))
        new = self._optimised(rng, first, _new_start(rng))
        older = self._optimised(rng, second, as_tensor(self._most_harmful(rng, second, new[0]), SIDE))
        made = [each for pair in self._team.gather((new, older)) for each in pair]
        self.patches += [pixels for pixels, _ in made]
        self.fresh_loss = min(loss for _, loss in made)

    def state_dict(self) -> dict[str, Any]:
        return {"patches": [torch.from_numpy(patch.copy()) for patch in self.patches]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.patches = [patch.numpy() for patch in state["patches"]]

    def _attack(self, rng: Generator, victim: Victim, turn: int) -> Attack:
        placing = Placing(0.3 if rng.random() < 0.7 else rng.uniform(0.3, 0.5))
        objective = objectives.OBJECTIVES[OBJECTIVES[turn % len(OBJECTIVES)]]
        stealth = float(rng.choice([1, 4])) if victim.shield else 0.0
        return Attack([victim], self._scenes, self._target, objective, placing, BATCH, stealth)

    def _most_harmful(self, rng: Generator, attack: Attack, new: Image) -> Image:
        older = [self.patches[index] for index in rng.permutation(len(self.patches))[: CANDIDATES // 2]]
        candidates, seed = [*self.fresh[: CANDIDATES // 2], *older] or [new], [int(rng.integers(2**31))]
        return min(candidates, key=lambda pixels: attack.trial(seed, as_tensor(pixels, SIDE), 2).loss)

    def _optimised(self, rng: Generator, attack: Attack, start: torch.Tensor) -> tuple[Image, float]:
        patch, rate = start.requires_grad_(True), math.exp(rng.uniform(math.log(0.03), math.log(0.15)))
        optimiser = torch.optim.Adam([patch], rate)
        losses = [
            attack.step(rng, patch, optimiser, cosine_rate(rate, step / self._steps))[0] for step in range(self._steps)
        ]
        return as_pixels(patch), float(np.mean(losses[len(losses) * 2 // 3 :]))


def _new_start(rng: Generator) -> torch.Tensor:
    """A coarse patch gets far in few steps, and a fine one has more room."""
    side = int(rng.choice([SIDE // 4, SIDE // 2, SIDE // 2, SIDE]))
    starts = rng.integers(51, 205, (side, side, 3), np.uint8), np.full((side, side, 3), 128, np.uint8), pattern(rng)
    return as_tensor(starts[rng.integers(len(starts))], side)
