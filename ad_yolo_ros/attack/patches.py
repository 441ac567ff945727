"""Patch files, the shipped patches and the two controls."""

from __future__ import annotations

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically, sha256, shipped
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.images import decode_image

CONTROLS = ("grey", "noise")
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


def patch_of(settings: Settings) -> Patch | None:
    return load_patch(settings.patch, settings.seed, settings.scenario)


def decal_of(settings: Settings) -> Image | None:
    patch = patch_of(settings)
    return patch.pixels if patch and settings.placement == "decal" else None


def load_patch(name: str, seed: int = 0, scenario: str = "") -> Patch | None:
    """An attacker may know the scenario, so a model may ship a patch of its own for one."""
    word = name.lower().replace("gray", "grey")
    shape = (CONTROL_SIDE_PX, CONTROL_SIDE_PX, 3)
    if word == "none":
        return None
    if word in CONTROLS:
        pixels = (
            np.full(shape, 128, np.uint8)
            if word == "grey"
            else np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
        )
        return Patch(word, pixels, sha256(pixels.tobytes()))
    patches = {path.parent.name: path for path in shipped("models").glob("*/patch.png")}
    patches |= {path.parent.name: path for path in shipped("models").glob(f"*/patch-{scenario}.png")}
    path = patches.get(name, Path(name))
    if not path.is_file():
        raise UserError(f"patch '{name}' is not a file, nor one of {', '.join([*sorted(patches), *CONTROLS, 'none'])}")
    data = path.read_bytes()
    notes = _notes(data)
    return Patch(name, decode_image(data, path), sha256(data), notes.against, notes.defence, notes.doubts, path)


def save_patch(path: Path, pixels: Image, against: list[str], recipe: dict[str, Any]) -> None:
    note = PngInfo()
    note.add_text(_NOTE, json.dumps({"format": 1, "against": against, **recipe}))
    with atomically(path) as partial:
        PIL.Image.fromarray(pixels[..., ::-1]).save(partial, "PNG", pnginfo=note)


class _Notes(BaseModel):
    against: tuple[str, ...] = ()
    defence: str = "none"
    doubts: tuple[str, ...] = ()


def _notes(data: bytes) -> _Notes:
    try:
        return _Notes.model_validate_json(PIL.Image.open(io.BytesIO(data)).info[_NOTE])
    except (OSError, KeyError, ValueError):
        return _Notes()  # a picture from elsewhere
