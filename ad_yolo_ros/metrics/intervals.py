"""95% intervals for a mean over rounds. Frames of one round are alike, so the round is the sample."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

WEIGHTS_DRAWN, FEWEST_DRAWS = 1_000_000, 200


def interval(values: Sequence[float], is_rate: bool) -> tuple[float, float] | None:
    """A Bayesian bootstrap. For a rate, one unseen round is taken to be 0, or 1 (Gaffke, 2005).

    So a few perfect rounds do not claim certainty. On rounds of 0 and 1, this is Clopper and Pearson's interval.
    """
    if len(values) < (1 if is_rate else 2):
        return None
    weights = np.random.default_rng(0).dirichlet(
        np.ones(len(values) + is_rate), max(FEWEST_DRAWS, WEIGHTS_DRAWN // (len(values) + 1))
    )
    low, high = (weights @ np.array([*sorted(values), unseen][: weights.shape[1]]) for unseen in (0, 1))
    return round(float(np.quantile(low, 0.025)), 4), round(float(np.quantile(high, 0.975)), 4)
