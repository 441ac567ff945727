"""Finds a patch that is already in a recording, by comparing a frame with its clean twin."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Image, Truth
from ad_yolo_ros.core.records import AttackRecord

NOISE_LEVELS = 24
"""A smaller change may be compression or sensor noise."""


def recorded_attack(located: AttackRecord, clean: Image, shown: Image, truth: Truth | None) -> AttackRecord:
    """The patch's box is known only where the two frames agree everywhere else."""
    change = cv2.absdiff(clean, shown).max(axis=2)
    x, y, width, height = cv2.boundingRect(change)
    if not width:
        return located
    if width * height < change.size / 2:
        return replace(located, on=True, recorded=True, patch_box=Box(x, y, x + width, y + height))
    target = truth.box if truth else located.located
    x1, y1, x2, y2 = (max(0, round(edge)) for edge in target or (0, 0, 0, 0))
    on_target = change[y1:y2, x1:x2]
    patched = bool(on_target.size and np.mean(on_target > NOISE_LEVELS) >= 0.02)
    return replace(located, on=patched, recorded=patched, differs=True)


def decal_attack(passed: AttackRecord, clean: Image | None, shown: Image | None) -> AttackRecord:
    """The twin differs only where the decal shows. With a picture missing, the frame counts for nothing."""
    if clean is None or shown is None:
        return replace(passed, differs=True)
    x, y, width, height = cv2.boundingRect(cv2.absdiff(clean, shown).max(axis=2))
    return replace(passed, recorded=True, patch_box=Box(x, y, x + width, y + height)) if width else passed
