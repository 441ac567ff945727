"""A patch where the target just was, as a sign of the target while the detector misses it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ad_yolo_ros.core.boxes import Box

TRUST_S = 5.0
"""Since the target itself was last detected. Whoever holds the patch steers the follower until then."""


def patch_on(target: Box, patches: Sequence[Box], others: Sequence[Box]) -> Box | None:
    """One that lies on the target, is of a size that it could bear, and is not on one of the `others`."""
    fitting = [
        patch
        for patch in patches
        if patch.covered_by(target) >= 0.7
        and 0.03 <= patch.area / target.area <= 0.7
        and not any(patch.covered_by(other) >= 0.7 and other.iou(target) < 0.5 for other in others)
    ]
    return max(fitting, key=lambda patch: patch.area, default=None)


class PatchCue:
    """Remembers how the target's box lies around the patch, and gives that box wherever the patch moves."""

    def __init__(self) -> None:
        self._pair: tuple[Box, Box] | None = None
        self._detected_s = -math.inf

    def detected(self, target: Box, patch: Box | None, time_s: float) -> None:
        self._pair, self._detected_s = (target, patch) if patch else None, time_s

    def implied(self, expected: Box, patch: Box | None, time_s: float) -> Box | None:
        """None if the patch has jumped, or changed its size, by more than the target could have."""
        if patch is None or time_s - self._detected_s > TRUST_S:
            return None
        self._pair = target, before = self._pair or (expected, patch)
        gain = math.sqrt(patch.area / before.area)
        x, y = (
            now + gain * (own - then) for now, own, then in zip(patch.centre, target.centre, before.centre, strict=True)
        )
        box = Box.around(x, y, gain * target.width, gain * target.height)
        return box if box.iou(expected) >= 0.6 else None
