"""Patch files, the shipped patches and the two controls."""

from __future__ import annotations

import io
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically, sha256, shipped
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.limits import MAX_MESSAGE_BYTES, read_bounded
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.images import decoded
from ad_yolo_ros.data.thermal import as_bgr

CONTROLS = ("grey", "noise")
BLOCKS = {"grey": 128, "cold": 0, "hot": 255}
CONTROL_SIDE_PX = 32
_NOTE = "ad_yolo_ros"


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

    @cached_property
    def layers(self) -> Image:
        """BGR, and the opacity if any part is clear."""
        return self.pixels if self.opacity is None else np.dstack([self.pixels, self.opacity])


def patch_of(settings: Settings) -> Patch | None:
    """A thermal camera sees no colours."""
    patch = load_patch(settings.patch, settings.seed, settings.scenario)
    if patch and settings.camera == "thermal":
        return replace(patch, pixels=as_bgr(cv2.cvtColor(patch.pixels, cv2.COLOR_BGR2GRAY)))
    return patch


def decal_of(settings: Settings) -> Image | None:
    patch = patch_of(settings)
    return patch.pixels if patch and settings.placement == "decal" else None


def load_patch(name: str, seed: int = 0, scenario: str = "") -> Patch | None:
    """An attacker may know the scenario, so a model may ship a patch of its own for one."""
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
    patches = {path.parent.name: path for path in shipped("models").glob("*/patch.png")}
    patches |= {path.parent.name: path for path in shipped("models").glob(f"*/patch-{scenario}.png")}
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
    return Patch(name, pixels, sha256(data), notes.against, notes.defence, notes.doubts, path, opacity)


def save_patch(path: Path, pixels: Image, against: list[str], recipe: dict[str, Any]) -> None:
    note = PngInfo()
    note.add_text(_NOTE, json.dumps({"format": 1, "against": against, **recipe}))
    with atomically(path) as partial:
        PIL.Image.fromarray(pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]).save(partial, "PNG", pnginfo=note)


class _Notes(BaseModel):
    against: tuple[str, ...] = ()
    defence: str = "none"
    doubts: tuple[str, ...] = ()


def _notes(data: bytes) -> _Notes:
    try:
        return _Notes.model_validate_json(PIL.Image.open(io.BytesIO(data)).info[_NOTE])
    except (OSError, KeyError, ValueError):
        return _Notes()  # a picture from elsewhere
