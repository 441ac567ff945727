"""ROS image and camera messages, whether rclpy or rosbags made them, as plain values."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from rosbags.image import ImageError, image_to_cvimage

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Image, Intrinsics
from ad_yolo_ros.data.images import as_frame, decode_image

GREY_BYTES = {"mono8": 1, "8uc1": 1, "mono16": 2, "16uc1": 2}


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def image_of(message: Any, topic: str) -> Image:
    """From an Image or a CompressedImage."""
    if hasattr(message, "format"):
        return decode_image(message.data, f"a frame of {topic}")
    try:
        rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
        if size := GREY_BYTES.get(message.encoding.lower()):
            packed_rows = np.ascontiguousarray(rows[:, : message.width * size])
            counts = packed_rows.view(f"{'>' if message.is_bigendian else '<'}u{size}").astype(f"u{size}", copy=False)
            return as_frame(counts.reshape(message.height, message.width), topic)
        shape = {"height": message.height, "width": message.width, "encoding": message.encoding}
        packed: Any = SimpleNamespace(**shape, is_bigendian=message.is_bigendian, data=rows)
        # rosbags-image takes rows to have no padding, so a first look measures a row without it.
        packed.data = np.ascontiguousarray(rows[:, : image_to_cvimage(packed)[0].nbytes])
        return np.asarray(image_to_cvimage(packed, "bgr8"), np.uint8)
    except (ImageError, ValueError, TypeError, IndexError) as error:
        raise UserError(f"a '{message.encoding}' frame of {topic} cannot be read: {one_line(error)}") from None


def intrinsics_of(message: Any) -> Intrinsics | None:
    """None for an uncalibrated camera, which sends zeros."""
    fx, _, cx, _, fy, cy = (float(value) for value in (message.k if hasattr(message, "k") else message.K)[:6])
    usable = np.isfinite([fx, fy, cx, cy]).all() and min(fx, fy, message.width, message.height) > 0
    return Intrinsics(message.width, message.height, fx, fy, cx, cy) if usable else None


def camera_info_fields(camera: Intrinsics) -> dict[str, Any]:
    matrix = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return {
        "height": camera.height,
        "width": camera.width,
        "distortion_model": "plumb_bob",
        "k": matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": np.hstack([matrix, np.zeros((3, 1))]).ravel(),
    }


def camera_info_topic(image_topic: str) -> str:
    """By ROS's convention it lies beside the image topic."""
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"
