"""A bounded sample of a user's pictures, to calibrate or check a model on."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.images import image_files, read_image
from ad_yolo_ros.data.labelled import labelled_set
from ad_yolo_ros.data.recordings import Recording

MAX_FRAMES_READ = 3000
T = TypeVar("T")


def spread(items: list[T], count: int) -> list[T]:
    """At most `count`, evenly spaced."""
    return (
        [items[index] for index in np.unique(np.linspace(0, len(items) - 1, count).round().astype(int))]
        if items
        else []
    )


def sample_images(data: Path, count: int, longest_px: int, topic: str = "") -> list[Image]:
    """From a labelled set's train split, a folder, or the first frames of a video or bag."""
    if labelled := labelled_set(data):
        files = [example.path for example in labelled.split("train")]
    else:
        files = image_files(data, recursive=True) if data.is_dir() else []
    if files:
        return [_shrunk(read_image(file), longest_px) for file in spread(files, count)]
    kept, every = [], 1
    shots = Recording(parse({"source": str(data.absolute()), "topic": topic}))
    for index, (_, shot) in enumerate(itertools.islice(shots, MAX_FRAMES_READ)):
        if index % every == 0:
            kept.append(_shrunk(shot.frame.image, longest_px))
        if len(kept) == 2 * count:
            kept, every = kept[::2], every * 2
    return spread(kept, count)


def _shrunk(image: Image, longest_px: int) -> Image:
    """As the letterbox will, so that the sample holds no more pixels than the network sees."""
    gain = min(1.0, longest_px / max(image.shape[:2]))
    return np.asarray(cv2.resize(image, [max(1, round(side * gain)) for side in image.shape[1::-1]]), np.uint8)
