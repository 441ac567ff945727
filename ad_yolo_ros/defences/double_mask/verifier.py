"""Asks the verifier about every pair of masks, and draws from its answers one that no patch can move far."""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import MATCH_IOU, Box, classes_named, is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defences.double_mask.masks import Spans, crop_of, guarded_spans, pairs_of, spans_of, window_of
from ad_yolo_ros.defences.network import open_network
from ad_yolo_ros.detect.preprocess import planes

KIND, FORMAT = "patch verifier", 1
"""Its `task` and `format`, in the ONNX metadata."""
ROUNDING = 1e-3
"""In logits, and in shares of the crop. Two runs of the verifier on the same pixels differ by far less."""
SLACK, REACH = 0.02, 0.1
"""How far a reported edge may lie beyond the verifier's bounds, and from the prior's, in shares of the crop."""


@dataclass(frozen=True)
class Answers:
    """Masks × masks: the verifier's box in the frame's pixels, and its logit, with both masks on the crop.

    If mask k covers the patch, no answer of row k or of column k depends on it. Each row meets column k. So the
    largest of the rows' minima, and the smallest of their maxima, both lie within the range of row k.
    """

    boxes: NDArray[np.float64]
    logits: NDArray[np.float64]
    prior: Box
    spans: Spans

    @functools.cached_property
    def sides(self) -> NDArray[np.float64]:
        """The crop's, for each edge."""
        window = window_of(self.prior)
        return np.array([window.width, window.height] * 2, np.float64)

    @property
    def presence(self) -> float:
        return float(self.logits.min(axis=1).max())

    @property
    def confidence(self) -> float:
        """For taking up a target and for letting it go, where no certificate is at stake: the best row's mean."""
        return float(self.logits.mean(axis=1).max())

    @functools.cached_property
    def estimate(self) -> Box:
        """The median under single masks. It sees the most, and nothing is proven of it."""
        return Box(*np.median(self.boxes.diagonal(), axis=1).tolist())

    @property
    def singles(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each edge, the least and the most under single masks."""
        return self.boxes.diagonal().min(axis=1), self.boxes.diagonal().max(axis=1)

    @functools.cached_property
    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each edge, the least and the most that the defence may answer."""
        return self.boxes.min(axis=1).max(axis=0), self.boxes.max(axis=1).min(axis=0)

    def bounded(self, box: Box, slack: float) -> Box:
        room = slack * self.sides
        return Box(*np.clip(box, self.bounds[0] - room, self.bounds[1] + room).tolist())

    def box(self, wanted: Box | None = None) -> Box:
        """What the defence may report: the nearest to `wanted`, or else to the `estimate`."""
        return Box(*self._reached(self.bounded(wanted or self.estimate, SLACK)).tolist())

    def certify(self, target: Box, ratio: float, frame: Box) -> bool:
        """Of a clean frame: whether the target is still found under any square of `ratio` of its area, anywhere.

        An IoU rises and then falls along each edge, so over a range of boxes it is least at one of the 16 extremes.
        """
        needed = spans_of(math.ceil(math.sqrt(ratio * target.area)), window_of(self.prior))
        if needed[0] > self.spans[0] or needed[1] > self.spans[1] or self.logits.min() < ROUNDING:
            return False
        room = (SLACK + ROUNDING) * self.sides
        low, high = self._reached(self.boxes.min(axis=1) - room), self._reached(self.boxes.max(axis=1) + room)
        extremes = np.where(_CHOICES[:, None], high, low).clip(0, [frame.x2, frame.y2] * 2)
        shared = (
            (np.minimum(extremes[..., 2:], target[2:]) - np.maximum(extremes[..., :2], target[:2])).clip(0).prod(axis=2)
        )
        areas = (extremes[..., 2:] - extremes[..., :2]).clip(0).prod(axis=2)
        return bool((shared >= MATCH_IOU * (areas + target.area - shared)).all())

    def _reached(self, edges: Any) -> Any:
        return np.clip(edges, self.prior - REACH * self.sides, self.prior + REACH * self.sides)


_CHOICES = np.array(list(itertools.product((False, True), repeat=4)))


class Verifier:
    def __init__(self, path: Path, settings: DetectorSettings) -> None:
        self._session = open_network(path, KIND, settings.but(threads=1))
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata.get("format") != str(FORMAT):
            raise UserError(f"defence_weights '{path}' are from a newer ad_yolo_ros; upgrade to use them")
        known = metadata.get("target", "")
        for name in (name for name in classes_named(settings.target) if not is_among(name, known)):
            raise UserError(
                f"the verifier '{path}' knows {known}, and not '{name}'; make one with ad-yolo train --method "
                f"double-mask --target {name}, and name it with defence_weights"
            )

    def __call__(self, image: Image, prior: Box, ratio: float) -> Answers:
        window, spans = window_of(prior), guarded_spans(prior, ratio)
        pairs = pairs_of(spans)
        given = {"crops": planes(crop_of(image, window)), "visible": pairs.visible[None]}
        answers = self._session.run(None, given)[0][0].astype(np.float64)[pairs.numbers]
        boxes = answers[..., :4] * ([window.width, window.height] * 2) + window[:2] * 2
        return Answers(boxes, answers[..., 4], prior, spans)
