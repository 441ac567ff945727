"""The pictures on one topic of a bag, whether each message holds a whole one or a packet of video."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import av

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data import messages
from ad_yolo_ros.data.video import LIMITS, image_from

CODECS = {"h264": "264|avc", "hevc": "265|hevc", "vp9": "vp9", "libdav1d": "av1"}
"""FFmpeg's decoders, and what a message's format or its encoder's name has in it."""
NAL_START = re.compile(b"\x00\x00\x01(.)", re.DOTALL)


class Picture(NamedTuple):
    """`image` is None for a frame of video that cannot be decoded. It keeps its place, so that truth stays in step."""

    stamp_ns: int
    logged_ns: int
    frame_id: str
    image: Image | None = None


class ImageTopic:
    def __init__(self, name: str) -> None:
        self._name = name
        self._decoder: Any = None
        self._pending: dict[int, Picture] = {}
        self._parameter_sets = b""
        self._packets = self._damaged = 0
        self._started = False

    @property
    def fault(self) -> str:
        return f"{self._damaged} frames of {self._name} are damaged" if self._damaged else ""

    def add(self, message: Any, logged_ns: int) -> Iterator[Picture]:
        """The pictures that this message completes, in the order in which they are shown."""
        picture = Picture(messages.stamp_ns(message), logged_ns, getattr(message, "header", message).frame_id)
        if not (codec := self._codec(message)):
            yield picture._replace(image=messages.image_of(message, self._name))
            return
        self._decoder = self._decoder or _decoder(codec)
        data = bytes(message.data)
        if not _has_picture(data, codec):
            self._parameter_sets += data
            return
        packet, self._parameter_sets = av.Packet(self._parameter_sets + data), b""
        packet.pts = self._packets = self._packets + 1
        self._pending[self._packets] = picture
        yield from self._decode(packet)

    def finish(self) -> Iterator[Picture]:
        if self._decoder:
            yield from self._decode(None)
        yield from self._pending.values()

    def _decode(self, packet: av.Packet[Any] | None) -> Iterator[Picture]:
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError:  # its picture stays pending, and is given up below
            return
        for frame in frames:
            self._started = self._started or frame.key_frame
            if not self._started or frame.pts not in self._pending:
                continue
            if frame.key_frame or not self._decoder.has_b_frames:
                yield from [self._pending.pop(earlier) for earlier in list(self._pending) if earlier < frame.pts]
            self._damaged += frame.is_corrupt
            yield self._pending.pop(frame.pts)._replace(image=image_from(frame, self._name))

    def _codec(self, message: Any) -> str:
        """Empty for a whole picture."""
        is_packet = hasattr(message, "pts")
        text = (message.encoding if is_packet else getattr(message, "format", "")).lower()
        codec = next((codec for codec, pattern in CODECS.items() if re.search(pattern, text)), "")
        if is_packet and not codec:
            raise UserError(f"{self._name} has the encoding '{text}'; H.264, H.265, VP9 or AV1 is needed")
        return codec


def _decoder(codec: str) -> av.CodecContext:
    decoder = av.CodecContext.create(codec, "r")
    decoder.options = dict(LIMITS)
    return decoder


def _has_picture(data: bytes, codec: str) -> bool:
    """Some encoders send their parameter sets in a message of their own."""
    if codec not in ("h264", "hevc") or not NAL_START.search(data):
        return bool(data)
    heads = (found[1][0] for found in NAL_START.finditer(data))
    return any(1 <= head & 31 <= 5 if codec == "h264" else head >> 1 < 32 for head in heads)
