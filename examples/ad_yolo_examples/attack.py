"""`attack:=stripes`: a patch of black and white stripes, new in every frame."""

import numpy as np
from numpy.typing import ArrayLike

from ad_yolo_ros import Attack, AttackInput


class Stripes(Attack):
    bound = "patch"

    def __call__(self, given: AttackInput) -> ArrayLike:
        """A picture of any size. The harness scales it into the square that `patch_ratio` allows."""
        stripes = 255 * given.rng.integers(0, 2, (1, 16, 1))
        return np.broadcast_to(stripes, (16, 16, 3))
