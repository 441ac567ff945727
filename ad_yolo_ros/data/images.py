"""Image files and folders of them."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import PIL.Image
import PIL.TiffImagePlugin
from numpy.typing import NDArray

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.limits import MAX_MESSAGE_BYTES, check_pixels, read_bounded
from ad_yolo_ros.data.thermal import as_bgr, eight_bit, is_grey

PIL.Image.MAX_IMAGE_PIXELS = None  # `check_pixels` has a lower limit, and a clearer message
EXIF_ORIENTATION, TIFF_WIDTH, TIFF_HEIGHT = 0x112, 0x100, 0x101
SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}


def decode_image(data: bytes | Image, name: object) -> Image:
    """Grey of more than 8 bits is taken to be thermal."""
    return as_frame(decoded(data, name, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR), name)


def decoded(data: bytes | Image, name: object, flags: int) -> NDArray[Any]:
    image_size(bytes(data), name)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise UserError(f"'{name}' is not an image that can be decoded")
    return image


def as_frame(pixels: NDArray[Any], name: object) -> Image:
    """From grey of any depth, or BGR of 8 or 16 bits."""
    if pixels.dtype == np.uint8:
        return as_bgr(pixels) if pixels.ndim == 2 else pixels
    if pixels.ndim == 2 or is_grey(np.nan_to_num(pixels, copy=pixels.dtype.kind == "f")):
        return eight_bit(pixels if pixels.ndim == 2 else pixels[..., 0])
    if pixels.dtype != np.uint16:
        raise UserError(f"'{name}' has colours of type {pixels.dtype}; save them as 8 or 16 bits, without a sign")
    return (pixels >> 8).astype(np.uint8)


def read_image(path: Path) -> Image:
    return decode_image(read_bounded(path, MAX_MESSAGE_BYTES), path)


def read_pages(path: Path) -> Iterator[Image]:
    """A TIFF file may be a stack of frames, as thermal cameras' programs export them."""
    if path.suffix.lower() not in (".tif", ".tiff") or (image_size(path) and cv2.imcount(str(path))) < 2:
        yield read_image(path)
        return
    for index in range(cv2.imcount(str(path))):
        read, pages = cv2.imreadmulti(str(path), index, 1, flags=cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        if not read:
            raise UserError(f"'{path}' is cut off or damaged at its frame {index + 1}")
        yield as_frame(pages[0], path)


def image_size(file: Path | bytes, name: object = None) -> tuple[int, int]:
    """Width and height as `read_image` gives them, from the header alone. Past the limit, it is refused."""
    width, height, orientation = image_header(file, name)
    return (height, width) if orientation in (5, 6, 7, 8) else (width, height)


def image_header(file: Path | bytes, name: object = None) -> tuple[int, int, int]:
    """The width and height as they are stored, and the EXIF orientation."""
    name = name or file
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        try:
            header = _tiff_header(stream) or _pillow_header(stream)
        except (OSError, ValueError, KeyError, SyntaxError, ImportError):  # Ultralytics makes Pillow look for HEIF
            raise UserError(f"'{name}' is not an image that can be decoded") from None
    check_pixels(*header[:2], name)
    return header


def _tiff_header(stream: IO[bytes]) -> tuple[int, int, int] | None:
    """Pillow cannot open some kinds of pixel, such as 64-bit floats, but it reads their tags."""
    start = stream.read(8)
    if len(start) < 8 or start[:4] not in (b"II*\0", b"MM\0*"):
        return None
    tags = PIL.TiffImagePlugin.ImageFileDirectory_v2(start)
    stream.seek(tags.next)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tags that are cut off are missing, which is refused
        tags.load(stream)
        return tags[TIFF_WIDTH], tags[TIFF_HEIGHT], tags.get(EXIF_ORIENTATION, 1)


def _pillow_header(stream: IO[bytes]) -> tuple[int, int, int]:
    with PIL.Image.open(stream) as image:
        # A PNG would be decoded whole in search of tags that its header does not have.
        tags = image.getexif() if image.format != "PNG" or "exif" in image.info else {}
        return image.width, image.height, tags.get(EXIF_ORIENTATION, 1)


def image_files(folder: Path, recursive: bool = False) -> list[Path]:
    """In natural order: 2 comes before 10. Hidden and stray files are left out."""
    files = files_under(folder) if recursive else folder.iterdir()
    images = (path for path in files if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    return sorted(images, key=natural_key)


def files_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through symbolic links, but not round a loop of them, nor into hidden folders."""
    if (real := folder.resolve()) in above:
        return
    for entry in list(os.scandir(folder)):
        if not entry.name.startswith("."):
            yield from files_under(folder / entry.name, (*above, real)) if entry.is_dir() else [folder / entry.name]


def natural_key(path: Path) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path).lower())]
