"""Frames from a video file, an RTSP camera or a video device."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Image, Shot
from ad_yolo_ros.core.limits import MAX_PIXELS, check_pixels
from ad_yolo_ros.core.sources import is_rtsp, without_password
from ad_yolo_ros.data.containers import is_cut_off
from ad_yolo_ros.data.images import as_frame

LIMITS = {"max_pixels": str(MAX_PIXELS)}
OPEN_S, SILENCE_S = 15.0, 5.0
STATE_DURATION = ("flv", "asf", "mxf", "matroska,webm")
"""Formats whose duration is written down. For some others FFmpeg guesses it from the bit rate."""


def video_shots(path: Path, faults: list[str]) -> Iterator[Shot]:
    """If it is cut off or damaged, that is added to `faults`."""
    # A playlist that poses as a video must not make FFmpeg open a connection.
    options = LIMITS | {"protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", options=options, metadata_errors="replace") as container:
            last_s, cause = yield from _shots(container, str(path))
            cause = "it ends early" if is_cut_off(path, container.format.name) else cause
    except av.FFmpegError as error:
        raise UserError(
            f"'{path}' is not a bag, an image folder or a video that can be decoded, or it is cut off: {error.strerror}"
        ) from None
    if cause:
        faults.append(f"'{path}' is cut off or damaged ({cause}; its last frame is at {last_s:.1f} s)")


def stream_shots(source: str, faults: list[str]) -> Iterator[Shot]:
    """A camera has no proper end, so any end is added to `faults`."""
    name = without_password(source)
    network = {"protocol_whitelist": "rtsp,rtsps,rtp,tcp,udp,tls", "rtsp_flags": "prefer_tcp", "fpsprobesize": "0"}
    scheme, mark, rest = source.partition("://")
    address, kind, options = (
        (scheme.lower() + mark + rest, "rtsp", network) if is_rtsp(source) else (source, "v4l2", {})
    )
    try:
        with av.open(
            address, format=kind, options=LIMITS | options, timeout=(OPEN_S, SILENCE_S), metadata_errors="replace"
        ) as container:
            _, cause = yield from _shots(container, name)
    except av.FFmpegError as error:
        way = "its address, user and password" if is_rtsp(source) else "that it is a camera that nothing else has open"
        raise UserError(f"camera '{name}' cannot be read: {_cause(error)}; check {way}") from None
    faults.append(f"camera '{name}' stopped sending" + f" ({cause})" * bool(cause))


def _shots(container: Any, name: str) -> Generator[Shot, None, tuple[float, str]]:
    """Returns the last frame's time, and what was wrong, if anything. An error before the first frame is raised."""
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise UserError(f"'{name}' has no video stream that can be decoded")
    check_pixels(stream.width, stream.height, name)
    last_s, end_s, cause = None, 0.0, ""
    try:
        for packet in container.demux():
            if packet.pts is not None:  # of any stream, since the sound may outlast the picture
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            try:
                frames = packet.decode()
            except av.InvalidDataError as met:  # the next key frame mends it
                frames, cause = [], _cause(met)
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                cause = "a frame is incomplete"
            for frame in frames:
                last_s = frame.time or 0
                yield Shot(Frame(max(0, round(last_s * 1e9)), image_from(frame, name)))
    except av.FFmpegError as error:
        if last_s is None:
            raise
        cause = _cause(error)
    stated_s = (container.duration or 0) / av.time_base if container.format.name in STATE_DURATION else 0
    return last_s or 0, cause or (f"it should last {stated_s:.1f} s" if stated_s > end_s + 1 else "")


def _cause(error: av.FFmpegError) -> str:
    """Never the error's whole text, which has the address in it."""
    return "it does not answer" if isinstance(error, av.ExitError) else str(error.strerror)


def image_from(frame: Any, name: str) -> Image:
    """Upright. Grey of more than 8 bits is thermal, as it is in a file or on a topic."""
    layout, bits = frame.format, frame.format.components[0].bits
    if layout.name.startswith("gray") and bits > 8:
        kind = ("f" if layout.name.startswith("grayf") else "u") + str((bits + 7) // 8)
        rows = np.frombuffer(frame.planes[0], (">" if layout.is_big_endian else "<") + kind).reshape(frame.height, -1)
        image = as_frame(rows[:, : frame.width].astype(kind), name)
    elif layout.is_rgb and bits == 16:
        image = as_frame(frame.to_ndarray(format="rgb48le")[..., ::-1], name)
    else:
        image = np.asarray(frame.to_ndarray(format="bgr24"), np.uint8)
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
