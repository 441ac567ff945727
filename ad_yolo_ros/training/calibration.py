"""`ad-yolo calibrate`: lowers the patch class's scores until clean pictures seldom raise an alert."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import PATCH_CLASS
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.labelled import labelled_set
from ad_yolo_ros.data.samples import sample_images, spread
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.checkpoint import load_model, write_model
from ad_yolo_ros.models.device import best_device
from ad_yolo_ros.models.tensors import pixels_of

MAX_IMAGES = 1000
"""From each source."""
MARGIN = 0.05
"""In logits. It covers the rounding of weights that are stored at half precision."""


@dataclass(frozen=True)
class Calibration:
    images: int
    alert_rate: float
    """The aim."""
    alerts_before: int
    alerts_after: int
    shift: float
    """Taken from the patch class's logits."""


def calibrate(settings: Settings, sources: Sequence[Path], alert_rate: float) -> tuple[Path, Calibration]:
    """Split conformal: a new picture that is like these raises an alert with a chance of at most `alert_rate`."""
    model = read_model(settings.weights, settings)
    network, names = load_model(model), [name.casefold() for name in model.names]
    if PATCH_CLASS not in names:
        raise UserError(f"weights '{settings.weights}' have no patch class; harden them with train --method patch-pool")
    frozen, column, scores = network.frozen().to(best_device()), names.index(PATCH_CLASS), []
    for image in progress(itertools.chain(*(_clean(each, max(model.size)) for each in sources)), "calibrating"):
        pixels = pixels_of([model.letterbox(image.shape).apply(image)]) / 255
        scores.append(frozen.predict(pixels).scores[0, :, column].max().item())
    allowed = math.floor(alert_rate * (len(scores) + 1)) - 1
    if allowed < 0:
        needed = math.ceil(1 / alert_rate) - 1
        raise UserError(f"an alert rate of {alert_rate:g} needs {needed} clean pictures, and there are {len(scores)}")
    logits = torch.logit(torch.tensor([*scores, settings.threshold], dtype=torch.float64), eps=1e-7).numpy()
    leads = np.sort(logits[:-1] - logits[-1])[::-1]
    shift = max(0.0, float(leads[min(allowed, len(leads) - 1)]) + MARGIN)
    network.lower(column, shift)
    result = Calibration(len(scores), alert_rate, int((leads >= 0).sum()), int((leads >= shift).sum()), round(shift, 3))
    folder = new_folder(settings.out, "calibration")
    write_model(network, folder)
    (folder / "calibration.json").write_text(json.dumps(asdict(result), indent=2) + "\n")
    return folder, result


def _clean(source: Path, longest_px: int) -> Iterator[Image]:
    """Of a labelled set, its val split: a model raises too few alerts on the pictures that it trained on."""
    if data := labelled_set(source):
        yield from (example.image() for example in spread(data.split("val"), MAX_IMAGES))
    else:
        yield from sample_images(source, MAX_IMAGES, longest_px)
