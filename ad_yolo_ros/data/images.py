"""Image files and folders of them."""

from __future__ import annotations

import io
import re
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image

EXIF_ORIENTATION = 0x112
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}


def decode_image(data: bytes | Image, name: object) -> Image:
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR) if len(data) else None
    if image is None:
        raise UserError(f"'{name}' is not an image that can be decoded")
    return np.asarray(image, np.uint8)


def read_image(path: Path) -> Image:
    return decode_image(path.read_bytes(), path)


def image_size(file: Path | bytes) -> tuple[int, int]:
    """Width and height as `read_image` gives them, from the header alone."""
    with PIL.Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as image:
        on_its_side = image.getexif().get(EXIF_ORIENTATION, 1) > 4
        return (image.height, image.width) if on_its_side else image.size


def image_files(folder: Path, recursive: bool = False) -> list[Path]:
    """In natural order: 2 comes before 10. Hidden and stray files are left out."""
    files = folder.rglob("*") if recursive else folder.iterdir()
    images = (path for path in files if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    return sorted(images, key=natural_key)


def natural_key(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]
