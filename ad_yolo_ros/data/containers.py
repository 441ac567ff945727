"""Whether a video file is shorter than its own structure says. FFmpeg takes most such ends for proper ones."""

from __future__ import annotations

from pathlib import Path
from typing import IO

TS_PACKET_BYTES = (188, 192, 204)


def is_cut_off(path: Path, demuxer: str) -> bool:
    """`demuxer` is FFmpeg's name for the format. False where the format states no sizes."""
    size, name = path.stat().st_size, demuxer.partition(",")[0]
    if name == "mpegts":
        return all(size % packet for packet in TS_PACKET_BYTES)
    if not (skip := {"matroska": _ebml_element, "mov": _mp4_box, "avi": _riff_chunk}.get(name)) or not path.is_file():
        return False
    with path.open("rb") as file:
        at = 0
        while at < size:
            file.seek(at)
            if not (length := skip(file)):
                return False
            at += length
    return at > size


def _mp4_box(file: IO[bytes]) -> int:
    """Each of these gives how far on the next part starts, or 0 at what is no part, such as a camera's trailer."""
    head = file.read(16)
    if len(head) < 8:
        return 8 * any(head)
    length = int.from_bytes(head[:4], "big")
    return (int.from_bytes(head[8:], "big") if length == 1 else length) * head[4:8].isalnum()


def _riff_chunk(file: IO[bytes]) -> int:
    head = file.read(8)
    return (8 + int.from_bytes(head[4:], "little")) * head.startswith(b"RIFF")


def _ebml_element(file: IO[bytes]) -> int:
    """An element that was written live has no size, and is entered."""
    head = file.read(12).ljust(18, b"\x80")
    name = 9 - head[0].bit_length()
    width = 9 - head[name].bit_length()
    if name > 4 or width > 8:
        return 0
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[name : name + width], "big") & unknown
    return name + width + (0 if length == unknown else length)
