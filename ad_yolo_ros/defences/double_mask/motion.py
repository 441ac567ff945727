"""The defence's own estimate of where its target is. Optical flow carries it, and the verifier holds it in place."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import MATCH_IOU, Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.double_mask.flow import Flow
from ad_yolo_ros.defences.double_mask.verifier import Answers

SPEED_MEMORY_S, COAST_S = 0.08, 0.3
CORRECTION_S, DOUBT = 0.2, 0.03
"""How fast an edge goes towards the single masks' answers, if all lie more than `DOUBT` beyond it."""
AGREED = 0.06
"""The detector may move an edge to where every single mask is this near."""
LEASH, REIN = 0.05, 0.02
"""How far an edge, and the centre or the size, may stray beyond the verifier's bounds. All are shares of the crop."""
POOLING = np.array([[2, 0, 2, 0], [0, 2, 0, 2], [-1, -1, 1, 1]]) / 4
"""From edges to centre and size."""
LEAST_SIDE_PX = 4


class Motion:
    """A track that took each answer as it came could be dragged a little further in every frame.

    One of the single masks hides the patch. So a step towards the nearest of their answers is a step towards an
    honest one: a patch can stop that correction, and cannot turn it.
    """

    def __init__(self, image: Image, box: Box, time_s: float) -> None:
        self.box, self.seen_s = box, time_s
        self._flow, self._speed = Flow(image, box, time_s), np.zeros(2)

    def prior(self, time_s: float) -> Box:
        return self.box.moved(*(self._speed * min(time_s - self.seen_s, COAST_S)).tolist())

    def recognises(self, image: Image, answers: Answers) -> bool:
        """Whether what the verifier found matches the last key frame."""
        return self._flow.step(image, answers.estimate, answers.spans) is not None

    def update(self, image: Image, answers: Answers, time_s: float, detected: Box | None) -> bool:
        """Returns whether this is still what it followed: by the flow, or by the detector."""
        step_s, move = max(time_s - self.seen_s, 1e-3), self._flow.step(image, answers.prior, answers.spans)
        carried = move.of(self.box) if move else answers.box()
        speed = np.subtract(carried.centre, self.box.centre) / step_s
        self._speed -= math.expm1(-step_s / SPEED_MEMORY_S) * ((speed if move else speed / 2) - self._speed)
        edges, (least, most) = np.array(carried), answers.singles
        wanted = edges.clip(least - DOUBT * answers.sides, most + DOUBT * answers.sides)
        if detected:
            room = AGREED * answers.sides
            wanted = np.where((most - room <= detected) & (detected <= least + room), detected, wanted)
        edges -= math.expm1(-step_s / CORRECTION_S) * (wanted - edges)
        box = answers.bounded(Box(*_reined(edges, answers).tolist()), LEASH)
        self.box = Box.around(*box.centre, max(box.width, LEAST_SIDE_PX), max(box.height, LEAST_SIDE_PX))
        self.seen_s = time_s
        seen = detected is not None and detected.iou(self.box) >= MATCH_IOU
        if (holds := bool(move) or seen) and self._flow.is_stale(time_s):
            self._flow = Flow(image, self.box, time_s)
        return holds


def _reined(edges: NDArray[np.float64], answers: Answers) -> NDArray[np.float64]:
    """Its centre and size, within their own bounds. Two masks can hide an edge, and seldom all signs of these."""
    table, own = (each / answers.sides @ POOLING.T for each in (answers.boxes, edges))
    change = own.clip(table.min(axis=1).max(axis=0) - REIN, table.max(axis=1).min(axis=0) + REIN) - own
    return np.asarray(edges + 4 * change @ (POOLING * [[0.5], [0.5], [1]]) * answers.sides)
