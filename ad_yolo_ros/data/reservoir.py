"""An even sample of a recording's frames, of bounded size however long the recording is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import Example, stretched

MAX_KEPT_FRAMES = 2000


def kept_frames(source: Path, frames: Iterable[tuple[Image, Sequence[Detection]]]) -> list[Example]:
    """A reservoir sample, held as JPEG."""
    rng, kept = np.random.default_rng(0), {}
    for index, (image, objects) in enumerate(frames):
        slot = index if index < MAX_KEPT_FRAMES else int(rng.integers(index + 1))
        if slot < MAX_KEPT_FRAMES:
            encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 98])[1].tobytes()
            shares = stretched(objects, 1 / image.shape[1], 1 / image.shape[0])
            kept[slot] = Example(source, tuple(shares), encoded=encoded)
    return list(kept.values())
