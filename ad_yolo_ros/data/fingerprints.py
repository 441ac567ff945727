"""Perceptual hashes, by which a patch or a model remembers a sample of the pictures that it was made on."""

from __future__ import annotations

import base64
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.samples import spread

BYTES, MAX_KEPT = 16, 1536
"""Together 32 kB of text."""
MAX_FLIPPED_BITS = 8
"""Compressing or resizing a photo flips up to 6 of the 128, and other photos of a set differ in 30 or more."""
_SIDE, _BAND = 32, 12


def fingerprint(image: Image) -> bytes:
    """Which of the lowest spatial frequencies lie above their median. Empty for a blank picture."""
    grey = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).mean(axis=2)
    waves = np.asarray(cv2.dct(grey))[:_BAND, :_BAND].ravel()[1 : 1 + 8 * BYTES]
    return np.packbits(waves > np.median(waves)).tobytes() if grey.std() >= 1 else b""


def remember(examples: Iterable[Example], earlier: str = "") -> str:
    """As text. `earlier` is what the starting weights remembered."""
    with ThreadPoolExecutor(cores()) as pool:
        new = list(pool.map(lambda each: fingerprint(each.image()), spread(list(examples), MAX_KEPT)))
    prints = dict.fromkeys([*map(bytes, Memory(earlier).prints), *filter(None, new)])
    return base64.b64encode(b"".join(spread(list(prints), MAX_KEPT))).decode()


class Memory:
    """Text that `remember` did not write recalls nothing."""

    def __init__(self, text: str) -> None:
        try:
            self.prints = np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, BYTES)[:MAX_KEPT]
        except ValueError:
            self.prints = np.empty((0, BYTES), np.uint8)
        self._bits = np.unpackbits(self.prints, axis=1)

    def __bool__(self) -> bool:
        return bool(len(self.prints))

    def recalls(self, picture: bytes) -> bool:
        """Takes a fingerprint."""
        bits = np.unpackbits(np.frombuffer(picture, np.uint8))
        return bool(picture) and bool(((self._bits != bits).sum(axis=1) <= MAX_FLIPPED_BITS).any())
