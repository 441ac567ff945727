"""Where a target that stands still must be by now, from the follower's own commands."""

from __future__ import annotations

import cmath

import numpy as np

DOUBT = 0.35
"""As a share of the way gone since a sighting."""
KEPT_S = 3.0
"""Of the last sightings. Before a patch hides a target, it often leaves a piece, which seems farther."""
MOST_KEPT = 1000


class Reckoning:
    """A follower that loses its target at speed stops metres later, and then sees that place elsewhere in the frame."""

    def __init__(self, most_doubt_m: float) -> None:
        self._most_doubt_m = most_doubt_m
        self._places = np.empty(0, complex)
        """Metres ahead, and to the left."""
        self._gone_m, self._ages_s = np.empty(0), np.empty(0)

    def saw(self, range_m: float, bearing: float, dt_s: float) -> None:
        ages_s = np.append(self._ages_s + dt_s, 0)
        kept = np.flatnonzero(ages_s <= KEPT_S)[-MOST_KEPT:]
        self._places = np.append(self._places, cmath.rect(range_m, bearing))[kept]
        self._gone_m, self._ages_s = np.append(self._gone_m, 0)[kept], ages_s[kept]

    def move(self, forward_m: float, yaw: float) -> None:
        self._places = (self._places - forward_m) * cmath.rect(1, -yaw)
        self._gone_m += abs(forward_m)

    def allows(self, range_m: float, bearing: float) -> bool:
        doubts_m = np.minimum(DOUBT * self._gone_m, self._most_doubt_m)
        return bool((abs(cmath.rect(range_m, bearing) - self._places) < doubts_m).any())
