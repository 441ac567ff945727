"""Frames from a video file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Shot
from ad_yolo_ros.core.limits import MAX_PIXELS, check_pixels


def video_shots(path: Path, faults: list[str]) -> Iterator[Shot]:
    """If it breaks off, that is added to `faults`."""
    last_s = None
    try:
        # A playlist that poses as a video must not make FFmpeg open a connection.
        options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS)}
        with av.open(f"file:{path}", options=options, metadata_errors="replace") as container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise UserError(f"'{path}' has no video stream that can be decoded")
            check_pixels(stream.width, stream.height, path)
            for frame in container.decode(stream):
                upright = np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
                last_s = frame.time or 0
                yield Shot(Frame(max(0, round(last_s * 1e9)), np.ascontiguousarray(upright, np.uint8)))
    except av.FFmpegError as error:
        if last_s is None:
            raise UserError(
                f"'{path}' is not a bag, an image folder or a video that can be decoded: {error.strerror}"
            ) from None
        faults.append(f"'{path}' is cut off or damaged after {last_s:.1f} s ({error.strerror})")
