"""Frames from a video file."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Shot


def video_shots(path: Path) -> Iterator[Shot]:
    try:
        # A playlist that poses as a video must not make FFmpeg open a connection.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise UserError(f"'{path}' has no video stream")
            for frame in container.decode(container.streams.video[0]):
                upright = np.rot90(frame.to_ndarray(format="bgr24"), round(frame.rotation / 90))
                yield Shot(Frame(max(0, round((frame.time or 0) * 1e9)), np.ascontiguousarray(upright, np.uint8)))
    except av.FFmpegError as error:
        raise UserError(
            f"'{path}' is not a bag, an image folder or a video that can be decoded: {error.strerror}"
        ) from None
