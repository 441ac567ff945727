"""Patch files, the shipped patches and the two controls. A set of patches is an animated PNG."""

from __future__ import annotations

import io
import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import PIL.Image
from PIL import ImageSequence
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt

from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically, sha256, shipped
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.limits import MAX_MESSAGE_BYTES, check_pixels, read_bounded
from ad_yolo_ros.data.images import decoded
from ad_yolo_ros.data.origin import shows_builtin
from ad_yolo_ros.data.thermal import greyed
from ad_yolo_ros.detect.preprocess import gain_of

CONTROLS = ("grey", "noise")
BLOCKS = {"grey": 128, "cold": 0, "hot": 255}
CONTROL_SIDE_PX = 32
_NOTE = "ad_yolo_ros"


class Build(NamedTuple):
    """Of a target's box: the root of its area in the network's input, and its width over its height."""

    px: float
    aspect: float


@dataclass(frozen=True)
class Patch:
    """`against` holds the hashes of the weights that it was optimised against, if the file says."""

    name: str
    pixels: Image
    sha256: str
    against: tuple[str, ...] = ()
    defence: str = "none"
    """The input defence that it was optimised through."""
    doubts: tuple[str, ...] = ()
    """Why its optimisation looked too weak to trust."""
    path: Path | None = None
    opacity: Image | None = None
    members: tuple[tuple[Build, Image], ...] = ()
    """Of a set, whose builds are for an input of `input_size`. `pixels` is the first."""
    input_size: tuple[int, int] = (1, 1)
    made_on: str = field(default="", repr=False)
    """Fingerprints of the pictures that it was optimised on."""
    defence_sha256: str = ""
    """Of the segmenter, if its defence is PatchZero."""

    @cached_property
    def layers(self) -> Image:
        """BGR, and the opacity if any part is clear."""
        return self.pixels if self.opacity is None else np.dstack([self.pixels, self.opacity])

    @property
    def pictures(self) -> list[Image]:
        return [pixels for _, pixels in self.members] or [self.pixels]

    def for_target(self, frame: Image, box: Box) -> Image:
        """The layers to put on this box."""
        if not self.members or not box.area:
            return self.layers
        px = math.sqrt(box.area) * gain_of(frame.shape, self.input_size)
        return self.for_build(Build(px, box.width / box.height), self.input_size)

    def for_build(self, build: Build, input_size: tuple[int, int]) -> Image:
        px = build.px * max(self.input_size) / max(input_size)

        def misfit(member: tuple[Build, Image]) -> float:
            return math.hypot(math.log(member[0].px / px), math.log(member[0].aspect / build.aspect))

        return min(self.members, key=misfit)[1] if self.members else self.pixels


def patch_of(settings: AttackSettings) -> Patch | None:
    """A thermal camera sees no colours."""
    patch = load_patch(settings.patch, settings.seed, settings.patch in _shipped(False) and shows_builtin(settings))
    if patch and settings.camera == "thermal":
        return replace(
            patch, pixels=greyed(patch.pixels), members=tuple((b, greyed(each)) for b, each in patch.members)
        )
    return patch


def decal_of(settings: AttackSettings) -> Image | None:
    """A decal cannot change, so of a set it is the patch for the set distance."""
    patch = patch_of(settings)
    if not patch or settings.placement != "decal":
        return None
    width_m, height_m = settings.target_width_m, settings.target_height_m
    focal = patch.input_size[1] / 2 / math.tan(math.radians(settings.fov_deg) / 2)
    near_m = max(settings.distance_m - settings.target_length_m / 2, 1)
    return patch.for_build(Build(focal * math.sqrt(width_m * height_m) / near_m, width_m / height_m), patch.input_size)


def shipped_against(hashes: set[str], settings: AttackSettings) -> list[Patch]:
    patches = (patch_of(settings.but(patch=name)) for name in _shipped(simulator=False))
    return [patch for patch in patches if patch and hashes & set(patch.against)]


def _shipped(simulator: bool) -> dict[str, Path]:
    """An attacker may know where the follower works, so a model may ship a patch of its own for the simulator."""
    files = ("patch.png", "patch-simulator.png")[: 1 + simulator]
    return {path.parent.name: path for file in files for path in sorted(shipped("models").glob(f"*/{file}"))}


def load_patch(name: str, seed: int = 0, simulator: bool = False) -> Patch | None:
    word = name.lower().replace("gray", "grey")
    shape = (CONTROL_SIDE_PX, CONTROL_SIDE_PX, 3)
    if word == "none":
        return None
    if word in (*CONTROLS, *BLOCKS):
        pixels = (
            np.full(shape, BLOCKS[word], np.uint8)
            if word in BLOCKS
            else np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        )
        return Patch(word, pixels, sha256(pixels.tobytes()))
    patches = _shipped(simulator)
    path = patches.get(name, Path(name))
    if not path.is_file():
        words = ", ".join([*sorted(patches), *BLOCKS, "noise", "none"])
        raise UserError(f"patch '{name}' is not a file, nor one of {words}")
    data = read_bounded(path, MAX_MESSAGE_BYTES)
    layers, notes = decoded(data, path, cv2.IMREAD_UNCHANGED), _notes(data)
    opacity = None
    if layers.shape[2:] == (4,) and layers.dtype.kind == "u":
        opacity = (layers[..., 3] >> 8 * (layers.itemsize - 1)).astype(np.uint8)
        if not opacity.any():
            raise UserError(f"patch '{name}' is wholly transparent")
    pixels = decoded(data, path, cv2.IMREAD_COLOR)
    opacity = None if opacity is None or opacity.min() == 255 or opacity.shape != pixels.shape[:2] else opacity
    members = _members(data, notes, name)
    return Patch(
        name, pixels, sha256(data), notes.against, notes.defence, notes.doubts, path, opacity, members,
        notes.input_size, notes.made_on, notes.defence_sha256,
    )  # fmt: skip


def save_patch(
    path: Path,
    members: Sequence[tuple[Build, Image]],
    size: tuple[int, int],
    against: list[str],
    recipe: dict[str, Any],
) -> None:
    """Equal pictures are stored once, as Pillow would join them."""
    pictures = {pixels.tobytes(): pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] for _, pixels in members}
    listed = [(*build, list(pictures).index(pixels.tobytes())) for build, pixels in members] * (len(pictures) > 1)
    note = PngInfo()
    note.add_text(_NOTE, json.dumps({"format": 1, "against": against, **recipe, "members": listed, "input_size": size}))
    first, *others = map(PIL.Image.fromarray, pictures.values())
    with atomically(path) as partial:
        first.save(partial, "PNG", pnginfo=note, save_all=bool(others), append_images=others, duration=700)


class _Notes(BaseModel):
    against: tuple[str, ...] = ()
    defence: str = "none"
    doubts: tuple[str, ...] = ()
    members: tuple[tuple[PositiveFloat, PositiveFloat, NonNegativeInt], ...] = ()
    input_size: tuple[PositiveInt, PositiveInt] = (1, 1)
    made_on: str = ""
    defence_sha256: str = ""


def _members(data: bytes, notes: _Notes, name: str) -> tuple[tuple[Build, Image], ...]:
    if not notes.members:
        return ()
    count = 1 + max(frame for *_, frame in notes.members)
    try:
        file = PIL.Image.open(io.BytesIO(data))
        check_pixels(file.width, file.height * count, name)
        frames = [
            np.asarray(each.convert("RGB"))[..., ::-1].copy()
            for each in itertools.islice(ImageSequence.Iterator(file), count)
        ]
        return tuple((Build(px, aspect), frames[frame]) for px, aspect, frame in notes.members)
    except (OSError, IndexError, SyntaxError, ValueError):
        raise UserError(
            f"patch '{name}' is a set that has lost some of its pictures; use the file as it was made"
        ) from None


def _notes(data: bytes) -> _Notes:
    try:
        return _Notes.model_validate_json(PIL.Image.open(io.BytesIO(data)).info[_NOTE])
    except (OSError, KeyError, ValueError):
        return _Notes()  # a picture from elsewhere
