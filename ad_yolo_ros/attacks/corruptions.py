"""Changes that know nothing of the detector: the controls of an attack on every pixel."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ad_yolo_ros.attacks.base import Attack, AttackInput
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.thermal import is_grey


def _field(image: Image) -> tuple[int, int, int]:
    return image.shape[0], image.shape[1], 1 if is_grey(image) else 3


class RandomSigns(Attack):
    def __call__(self, given: AttackInput) -> ArrayLike:
        return given.image + self.settings.budget * given.rng.choice([-1, 1], _field(given.image))


class GaussianNoise(Attack):
    bound = "none"

    def __call__(self, given: AttackInput) -> ArrayLike:
        return given.image + given.rng.normal(0, self.settings.noise_sigma, _field(given.image))


class SaltAndPepper(Attack):
    bound = "none"

    def __call__(self, given: AttackInput) -> ArrayLike:
        luck, share = given.rng.random((*given.image.shape[:2], 1)), self.settings.salt_share
        return np.where(luck < share, 255 * (luck < share / 2), given.image)


class Blur(Attack):
    bound = "none"

    def __call__(self, given: AttackInput) -> ArrayLike:
        return cv2.GaussianBlur(given.image, (0, 0), self.settings.blur_px)
