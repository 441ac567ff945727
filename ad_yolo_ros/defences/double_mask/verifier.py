"""Asks the verifier about every pair of masks, and draws from its answers one that no patch can move far."""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from pathlib import Path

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


@dataclass(frozen=True)
class Answers:
    """Masks × masks: the verifier's box in the frame's pixels, and its logit, with both masks on the crop.

    If mask k covers the patch, no answer of row k or of column k depends on it. Each row meets column k. So the
    largest of the rows' minima, and the smallest of their maxima, both lie within the range of row k.
    """

    boxes: NDArray[np.float64]
    logits: NDArray[np.float64]
    window: Box
    spans: Spans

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

    @functools.cached_property
    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each edge, the least and the most that the defence may answer."""
        return self.boxes.min(axis=1).max(axis=0), self.boxes.max(axis=1).min(axis=0)

    def box(self, wanted: Box | None = None, slack: float = 0.0) -> Box:
        """The nearest to `wanted`, or else to the `estimate`. `slack` widens the bounds, in shares of the crop."""
        room = slack * np.array([self.window.width, self.window.height] * 2)
        edges = wanted or self.estimate
        return Box(*np.clip(edges, self.bounds[0] - room, self.bounds[1] + room).tolist())

    def certify(self, target: Box, ratio: float, frame: Box, slack: float) -> bool:
        """Of a clean frame: whether the target is still found under any square of `ratio` of its area, anywhere.

        An IoU rises and then falls along each edge, so over a range of boxes it is least at one of the 16 extremes.
        """
        needed = spans_of(math.ceil(math.sqrt(ratio * target.area)), self.window)
        if needed[0] > self.spans[0] or needed[1] > self.spans[1] or self.logits.min() < ROUNDING:
            return False
        room = (slack + ROUNDING) * np.array([self.window.width, self.window.height] * 2)
        low, high = self.boxes.min(axis=1) - room, self.boxes.max(axis=1) + room
        extremes = np.where(_CHOICES[:, None], high, low).clip(0, [frame.x2, frame.y2] * 2)
        shared = (
            (np.minimum(extremes[..., 2:], target[2:]) - np.maximum(extremes[..., :2], target[:2])).clip(0).prod(axis=2)
        )
        areas = (extremes[..., 2:] - extremes[..., :2]).clip(0).prod(axis=2)
        return bool((shared >= MATCH_IOU * (areas + target.area - shared)).all())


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
        return Answers(boxes, answers[..., 4], window, spans)
