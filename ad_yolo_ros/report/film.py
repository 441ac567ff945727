"""Keeps an evenly spaced sample of a run's frames, however long it gets, for the report."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.run_files import ANIMATION

MAX_STILLS = 100


class Film:
    def __init__(self) -> None:
        self._stills: list[tuple[float, Image]] = []
        self._offered = 0
        self._every = 1

    def wants_next(self) -> bool:
        self._offered += 1
        return (self._offered - 1) % self._every == 0

    def add(self, time_s: float, still: Image) -> None:
        if self._stills and still.shape != self._stills[0][1].shape:
            still = np.asarray(cv2.resize(still, self._stills[0][1].shape[1::-1]), np.uint8)
        self._stills.append((time_s, still))
        if len(self._stills) > MAX_STILLS:
            self._stills, self._every = self._stills[::2], self._every * 2

    def save(self, folder: Path) -> None:
        """Plays in real time, or faster for a long run, and rests on its last frame."""
        if self._stills:
            first, *rest = (PIL.Image.fromarray(still[..., ::-1]) for _, still in self._stills)
            gaps_ms = np.clip(np.diff([time_s for time_s, _ in self._stills]) * 1000, 40, 400).astype(int).tolist()
            first.save(
                folder / ANIMATION, save_all=True, append_images=rest, duration=[*gaps_ms, 1500], quality=55, method=0
            )
