"""What goes on the target in each frame: the patch that suits its box, or one that is optimised on the spot."""

from __future__ import annotations

import importlib
from collections.abc import Callable

from ad_yolo_ros.attack.patches import patch_of, shipped_against
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import PATCH_PGD, Settings
from ad_yolo_ros.detect.model_file import read_model

Painter = Callable[[Image, Box, Box], Image]
"""From a frame, the target's box and the patch's square, to the layers to paste there."""


def painter_of(settings: Settings, ranked: bool = False) -> Painter | None:
    """Where boxes are `ranked`, as for AP, a score matters below the threshold too."""
    if settings.attack == PATCH_PGD:
        model = read_model(settings.weights, settings.class_names)
        pgd = importlib.import_module("ad_yolo_ros.learn.patch_pgd").PatchPgd
        known = shipped_against({model.sha256, model.source_sha256}, settings)
        painter: Painter = pgd(model, settings, known, stops_early=not ranked)
        return painter
    patch = patch_of(settings)
    return None if patch is None else lambda image, target, _: patch.for_target(image, target)
