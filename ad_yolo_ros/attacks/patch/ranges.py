"""Shares the views of a target out among the patches of a set, by their size and shape."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ad_yolo_ros.attacks.patch.files import Build
from ad_yolo_ros.attacks.patch.scenes import Scenes
from ad_yolo_ros.config.scene import GeometrySettings
from ad_yolo_ros.detect.preprocess import gain_of

SPAN = 2.0
"""One patch is strong over about this factor in size."""
VARIED_ASPECT = 1.4
ENOUGH = 24
"""A patch with fewer targets of its own size borrows the nearest, and sees them zoomed."""
OVERLAP = 1.08
"""A live box is a little off, and may pick the neighbouring patch."""


def follower_px(settings: GeometrySettings, size: tuple[int, int]) -> tuple[float, float]:
    """The root of the target's area in an input: end on at twice the set distance, and side on at half of it."""
    focal = size[1] / 2 / math.tan(math.radians(settings.fov_deg) / 2)
    length, width, height = settings.target_length_m, settings.target_width_m, settings.target_height_m
    far = focal * math.sqrt(width * height) / (2 * settings.distance_m)
    near = focal * math.sqrt(length * height) / (settings.distance_m / 2)
    filling = 0.7 * math.sqrt(size[0] * size[1])
    return min(far, filling / 4), min(near, filling)


def shared_out(
    scenes: Scenes, size: tuple[int, int], also: tuple[float, float] | None, sizes: int = 0, shapes: int = 0
) -> tuple[list[Build], list[Scenes], list[float]]:
    """For each patch: what it is for, its scenes, and its share of the views.

    The set spans the sizes in the scenes, and `also` those. Then half of the views go by what the scenes have most of.
    """
    px = np.log([math.sqrt(each.box.area) * gain_of(each.shape, size) for each in scenes.sights])
    aspects = np.log([each.box.width / each.box.height for each in scenes.sights])
    low, high = np.quantile(px, (0.01, 0.99))
    low, high = (min(low, math.log(also[0])), max(high, math.log(also[1]))) if also else (low, high)
    edges = np.linspace(low, high, 1 + (sizes or max(1, math.ceil((high - low) / math.log(SPAN) - 0.1))))
    shapes = shapes or 1 + int(np.ptp(np.quantile(aspects, (0.1, 0.9))) > math.log(VARIED_ASPECT))
    middles = np.unique(np.quantile(aspects, (np.arange(shapes) + 0.5) / shapes))
    shape_of = np.abs(aspects[:, None] - middles).argmin(axis=1)
    builds, lines, counts = [], [], []
    for shape in np.unique(shape_of):
        alike = np.flatnonzero(shape_of == shape)
        for start, end in itertools.pairwise(edges):
            least, most = start - math.log(OVERLAP), end + math.log(OVERLAP)
            beyond = np.maximum(least - px[alike], px[alike] - most)
            counts.append(int((beyond <= 0).sum()))
            chosen = alike[np.argsort(beyond, kind="stable")[: max(ENOUGH, counts[-1])]]
            # Targets that leave much of the span empty are zoomed over all of it.
            spread = counts[-1] >= ENOUGH and np.ptp(px[chosen]) > 0.7 * (end - start)
            zooms = [(-0.06, 0.06) if spread else (least - own, most - own) for own in px[chosen]]
            builds.append(Build(round(math.exp((start + end) / 2), 2), round(math.exp(middles[shape]), 3)))
            lines.append(scenes.only(chosen.tolist(), zooms))
    even = np.full(len(lines), 1 / len(lines))
    return builds, lines, ((even + np.divide(counts, sum(counts))) / 2 if also else even).tolist()
