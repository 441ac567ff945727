"""Which class is warmer than which: the equations of the KGAT paper, by its numbers."""

from __future__ import annotations

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.pose import Floats

BACKGROUND = "(background)"
BETA, UPSILON, ETA, GAMMA = 0.5, 0.95, 0.1, 1.1
Greys = Mapping[str, float]
Pair = tuple[str, str]
"""In alphabetical order."""


def class_greys(image: Image, objects: Iterable[Detection]) -> dict[str, float]:
    """Equation 2: the mean grey under each class's boxes, and of what is under none."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    masks: dict[str, Image] = defaultdict(lambda: np.zeros(grey.shape, np.uint8))
    masks[BACKGROUND].fill(1)
    for each in objects:
        x1, y1, x2, y2 = (max(0, round(edge)) for edge in each.box)
        masks[each.label][y1:y2, x1:x2], masks[BACKGROUND][y1:y2, x1:x2] = 1, 0
    return {label: cv2.mean(grey, mask)[0] for label, mask in masks.items() if cv2.countNonZero(mask)}


def ranks(greys: Sequence[float]) -> Floats:
    """Equation 3, from 1 for the coldest. Equal greys share the mean of their places."""
    return np.array([(np.less(greys, grey).sum() + np.less_equal(greys, grey).sum() + 1) / 2 for grey in greys])


def spearman(predicted: Greys, labelled: Greys) -> float | None:
    """Equation 4, over the classes that both have, in the form that also holds with ties.

    None with fewer than two such classes, or if one side's greys are all equal.
    """
    shared = sorted(predicted.keys() & labelled.keys())
    one, other = (ranks([greys[name] for name in shared]) - (len(shared) + 1) / 2 for greys in (predicted, labelled))
    spread = math.sqrt((one @ one) * (other @ other))
    return float(one @ other / spread) if spread else None


def order_stability(differences: Sequence[float]) -> float:
    """Equation 8: φ, from the one class's grey less the other's, in each image that has both."""
    return abs(float(np.sign(differences).mean()))


def image_stability(classes: Iterable[str], stability: Mapping[Pair, float]) -> float | None:
    """Equation 9: S, the mean of φ over all pairs. None if there is no pair that the data set had."""
    known = [stability[pair] for pair in itertools.combinations(sorted(classes), 2) if pair in stability]
    return statistics.fmean(known) if known else None


def relation_weight(rho: float | None) -> float:
    """Equation 15. With no ρ it is 1, as for a ρ of 0."""
    return 1 - math.log(BETA * (rho or 0.0) + 1)


def stability_weight(stability: float | None) -> float:
    """Equation 16. With no S it is 1, as for an S of 0.5."""
    return 1.0 if stability is None else float((UPSILON + ETA * stability) ** GAMMA)


@dataclass(frozen=True)
class Knowledge:
    """Lines 2 and 3 of Algorithm 1. Each list has an entry for each image with that class, or with both."""

    greys: dict[str, list[float]]
    differences: dict[Pair, list[float]]
    stability: dict[Pair, float]

    @classmethod
    def of(cls, pictures: Iterable[tuple[Image, Sequence[Detection]]]) -> Knowledge:
        greys, differences = defaultdict(list), defaultdict(list)
        for picture in pictures:
            found = class_greys(*picture)
            for name, grey in found.items():
                greys[name].append(grey)
            for one, other in itertools.combinations(sorted(found), 2):
                differences[one, other].append(found[one] - found[other])
        return cls(dict(greys), dict(differences), {pair: order_stability(each) for pair, each in differences.items()})

    def weight(self, predicted: Greys, labelled: Greys) -> tuple[float, float | None]:
        """An image's weight in Equation 17, and its ρ."""
        rho = spearman(predicted, labelled)
        return relation_weight(rho) * stability_weight(image_stability(labelled, self.stability)), rho
