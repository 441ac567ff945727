"""Applies a patch or an attack to a frame, and holds it to its area or its epsilon, whatever it returns."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ad_yolo_ros import registry
from ad_yolo_ros.attacks.base import Attack, AttackInput, Bound
from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.patch.files import CONTROLS, Patch, patch_of
from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.data.thermal import as_bgr, greyed, is_grey

CONTROL = "random"
A = TypeVar("A", bound=AttackSettings)


class FixedPatch(Attack):
    """The `patch` setting: of a set, the one that suits the box."""

    bound = "patch"

    def __init__(self, settings: AttackSettings, patch: Patch) -> None:
        super().__init__(settings)
        self._patch = patch

    def __call__(self, given: AttackInput) -> ArrayLike:
        assert given.target
        return self._patch.for_target(given.image, given.target)


def attack_class(settings: AttackSettings) -> type[Attack] | None:
    return None if settings.attack == "none" else registry.ATTACKS.load(settings.attack)


def bound_of(settings: AttackSettings) -> Bound | None:
    """None if there is no threat."""
    kind = attack_class(settings)
    return kind.bound if kind else "patch" if patch_of(settings) else None


def controls_of(settings: A) -> dict[str, A]:
    """Threats of the same size that know nothing: grey and noise squares beside a patch, and noise beside epsilon."""
    bound = bound_of(settings)
    if bound == "patch":
        return {name: settings.but(patch=name, attack="none") for name in CONTROLS}
    return {CONTROL: settings.but(attack=CONTROL)} if bound == "epsilon" and settings.attack != CONTROL else {}


def enforced(clean: Image, changed: ArrayLike, budget: int | None) -> Image:
    """Whatever an attack returns: 8 bits, within the budget after rounding, and grey if the frame was."""
    pixels, wide = np.rint(changed), clean.astype(np.int16)
    if budget is not None:
        pixels = np.clip(pixels, wide - budget, wide + budget)
    result = np.asarray(np.clip(pixels, 0, 255), np.uint8)
    return as_bgr(np.ascontiguousarray(result[..., 0])) if is_grey(clean) else result


class Threat:
    """A frame's `number` and the settings' seed fix the result."""

    def __init__(self, attack: Attack, ranked: bool) -> None:
        self.attack, self.is_patch, self._settings, self._ranked = (
            attack,
            attack.bound == "patch",
            attack.settings,
            ranked,
        )

    def perturbed(self, image: Image, objects: Sequence[Detection], number: int) -> Image:
        with self._blaming():
            changed = self._proposed(image, objects, number)
            if changed.shape != image.shape:
                raise ValueError(f"it returned an array of {changed.shape} for a frame of {image.shape}")
        return enforced(image, changed, self._settings.budget if self.attack.bound == "epsilon" else None)

    def paste(self, image: Image, objects: Sequence[Detection], number: int, target: Box, place: Box) -> Box:
        """Draws on the image. Returns the patch's box within it."""
        with self._blaming():
            layers = self._proposed(image, objects, number, target, place)
            if layers.shape[2:] not in ((3,), (4,)) or not layers.size:
                raise ValueError(f"it returned an array of {layers.shape}, and a patch is rows × columns × 3 or 4")
        layers = layers if layers.dtype == np.uint8 else np.rint(layers).clip(0, 255).astype(np.uint8)
        if self._settings.camera == "thermal" and not is_grey(layers[..., :3]):
            layers = np.dstack([greyed(np.ascontiguousarray(layers[..., :3])), layers[..., 3:]])
        return paste(image, layers, place, self._settings.patch_angle_deg)

    def observe(self, frame: Frame) -> None:
        with self._blaming():
            self.attack.observe(frame)

    def _proposed(self, image: Image, objects: Sequence[Detection], number: int, *boxes: Box) -> NDArray[Any]:
        sealed, rng = image.view(), np.random.default_rng([self._settings.seed, number])
        sealed.flags.writeable = False  # or it could change more than it returns
        target, place = boxes or (None, None)
        proposed = np.asarray(self.attack(AttackInput(sealed, objects, rng, target, place, self._ranked)))
        if proposed.dtype.kind not in "uif" or (proposed.dtype.kind == "f" and not np.isfinite(proposed).all()):
            raise ValueError("it returned values that are not numbers")
        return proposed

    def _blaming(self) -> contextlib.AbstractContextManager[None]:
        name = self._settings.attack
        return contextlib.nullcontext() if name == "none" else registry.ATTACKS.blaming(name)


def threat_of(settings: AttackSettings, ranked: bool = False) -> Threat | None:
    settings = AttackSettings.of(settings)
    if kind := attack_class(settings):
        with registry.ATTACKS.blaming(settings.attack):
            return Threat(kind(settings), ranked)
    return Threat(FixedPatch(settings, patch), ranked) if (patch := patch_of(settings)) else None
