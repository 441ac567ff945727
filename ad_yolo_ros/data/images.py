"""Image files and folders of them."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.limits import MAX_MESSAGE_BYTES, check_pixels, read_bounded
from ad_yolo_ros.data.thermal import as_bgr, eight_bit, is_grey

PIL.Image.MAX_IMAGE_PIXELS = None  # `check_pixels` has a lower limit, and a clearer message
EXIF_ORIENTATION = 0x112
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}


def decode_image(data: bytes | Image, name: object) -> Image:
    """16-bit grey is taken to be thermal."""
    return as_frame(decoded(data, name, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR), name)


def decoded(data: bytes | Image, name: object, flags: int) -> NDArray[Any]:
    image_size(bytes(data), name)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise UserError(f"'{name}' is not an image that can be decoded")
    return image


def as_frame(pixels: NDArray[Any], name: object) -> Image:
    """From grey or BGR, of 8 or 16 bits."""
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise UserError(f"'{name}' has pixels of type {pixels.dtype}; save them as 8 or 16 bits, without a sign")
    if pixels.itemsize == 1:
        return as_bgr(pixels) if pixels.ndim == 2 else pixels
    if pixels.ndim == 2 or is_grey(pixels):
        return eight_bit(pixels if pixels.ndim == 2 else pixels[..., 0])
    return (pixels >> 8).astype(np.uint8)


def read_image(path: Path) -> Image:
    return decode_image(read_bounded(path, MAX_MESSAGE_BYTES), path)


def image_size(file: Path | bytes, name: object = None) -> tuple[int, int]:
    """Width and height as `read_image` gives them, from the header alone. Past the limit, it is refused."""
    name = name or file
    try:
        with PIL.Image.open(io.BytesIO(file) if isinstance(file, bytes) else file) as image:
            check_pixels(*image.size, name)
            # A PNG would be decoded whole in search of tags that its header does not have.
            tags = image.getexif() if image.format != "PNG" or "exif" in image.info else {}
            return (image.height, image.width) if tags.get(EXIF_ORIENTATION, 1) in (5, 6, 7, 8) else image.size
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, ValueError, SyntaxError, ImportError):  # Ultralytics makes Pillow look for a HEIF plugin
        raise UserError(f"'{name}' is not an image that can be decoded") from None


def image_files(folder: Path, recursive: bool = False) -> list[Path]:
    """In natural order: 2 comes before 10. Hidden and stray files are left out."""
    files = folder.rglob("*") if recursive else folder.iterdir()
    images = (path for path in files if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    return sorted(images, key=natural_key)


def natural_key(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]
