"""Attacks and corruptions that change a whole frame, and the harness that holds each to its budget."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import PATCH_PGD, Settings
from ad_yolo_ros.data.thermal import as_bgr, is_grey
from ad_yolo_ros.detect.model_file import checkpoint_for_attack, read_model

BOUNDED = ("pgd", "cls", "loc", "mtd", "cwa", "hide", "dag")
"""Those that change no pixel by more than the budget."""
WHITE_BOX = (*BOUNDED, "aip")
CONTROL = "random"


def _field(image: Image) -> tuple[int, int, int]:
    return image.shape[0], image.shape[1], 1 if is_grey(image) else 3


def _random(image: Image, settings: Settings, rng: Generator) -> np.typing.ArrayLike:
    return image + settings.budget * rng.choice([-1, 1], _field(image))


def _gaussian(image: Image, settings: Settings, rng: Generator) -> np.typing.ArrayLike:
    return image + rng.normal(0, settings.noise_sigma, _field(image))


def _salt_pepper(image: Image, settings: Settings, rng: Generator) -> np.typing.ArrayLike:
    luck = rng.random((*image.shape[:2], 1))
    return np.where(luck < settings.salt_share, 255 * (luck < settings.salt_share / 2), image)


def _blur(image: Image, settings: Settings, rng: Generator) -> np.typing.ArrayLike:
    return cv2.GaussianBlur(image, (0, 0), settings.blur_px)


BLIND: dict[str, Callable[[Image, Settings, Generator], np.typing.ArrayLike]] = {
    CONTROL: _random, "gaussian": _gaussian, "salt-pepper": _salt_pepper, "blur": _blur,
}  # fmt: skip


def check_attack(settings: Settings) -> None:
    if settings.attack in WHITE_BOX:
        checkpoint_for_attack(read_model(settings.weights, settings.class_names))
    if settings.attack in (*WHITE_BOX, PATCH_PGD):
        importlib.import_module("ad_yolo_ros.learn")


def enforced(clean: Image, changed: np.typing.ArrayLike, budget: int | None) -> Image:
    """Whatever an attack returns: 8 bits, within the budget after rounding, and grey if the frame was."""
    pixels, wide = np.rint(changed), clean.astype(np.int16)
    if budget is not None:
        pixels = np.clip(pixels, wide - budget, wide + budget)
    result = np.asarray(np.clip(pixels, 0, 255), np.uint8)
    return as_bgr(np.ascontiguousarray(result[..., 0])) if is_grey(clean) else result


class Perturber:
    """`loss` is the detector's total loss on the last result, for an attack that knows it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._white_box, self.loss = settings, None, 0.0
        if settings.attack in WHITE_BOX:
            model = read_model(settings.weights, settings.class_names)
            self._white_box = importlib.import_module("ad_yolo_ros.learn.white_box").WhiteBox(model, settings)

    def __call__(self, image: Image, objects: Sequence[Detection], number: int) -> Image:
        """The frame's number and the settings' seed fix the result."""
        settings, rng = self._settings, np.random.default_rng([self._settings.seed, number])
        if self._white_box:
            changed, self.loss = self._white_box(image, objects, rng)
        else:
            changed = BLIND[settings.attack](image, settings, rng)
        return enforced(image, changed, settings.budget if settings.attack in (*BOUNDED, CONTROL) else None)


def perturber_of(settings: Settings) -> Perturber | None:
    return None if settings.attack in ("none", PATCH_PGD) else Perturber(settings)
