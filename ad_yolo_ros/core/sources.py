"""Sources that are cameras outside ROS, and how to name one without giving its password away."""

from __future__ import annotations

import os
import re

SOURCE_VARIABLE = "AD_YOLO_SOURCE"
"""How a node gets a source with its password, which must not be in its parameters or in the run folder."""
_LOGIN = re.compile(r"\b((?:rtsps?|rtmps?|https?):/+).*@", re.IGNORECASE)
_SECRET = re.compile(r"((?:pass(?:word|wd)?|pwd|token|key|auth)=)[^&\s]*", re.IGNORECASE)


def is_rtsp(source: str) -> bool:
    return source.lower().startswith(("rtsp://", "rtsps://"))


def is_stream(source: str) -> bool:
    """An RTSP camera, or a video device under any of its names."""
    return is_rtsp(source) or bool(re.fullmatch(r"/dev/(video\d+|v4l/.+)", os.path.realpath(source)))


def without_password(source: str) -> str:
    """For messages and run folders. Anything but a URL is returned as it is."""
    if not re.search(r"\b(rtsps?|rtmps?|https?):/", source, re.IGNORECASE):
        return source
    return _SECRET.sub(r"\1***", _LOGIN.sub(r"\1***@", source))
