"""ROS image and camera messages, whether rclpy or rosbags made them, as plain values."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Image, Intrinsics
from ad_yolo_ros.core.limits import check_pixels
from ad_yolo_ros.data.images import as_frame, decode_image, decoded

IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
_COLOURS = {
    "mono": (1, None), "bgr": (3, None), "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR), "rgba": (4, cv2.COLOR_RGBA2BGR),
    # OpenCV names a pattern by its second row, from the second column.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR), "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR), "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}  # fmt: skip
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (size, *rest) for name, rest in _COLOURS.items() for size in (1, 2)},
    **{f"{8 * size}uc{n}": (size, n, cv2.COLOR_BGRA2BGR if n == 4 else None) for size in (1, 2) for n in (1, 3, 4)},
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2BGR_YUY2)),
}
"""Bytes a value, values a pixel, and the conversion to BGR."""


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def image_of(message: Any, topic: str) -> Image:
    """From an Image or a CompressedImage. A `bgr8` frame stays in the message's own memory."""
    name = f"a frame of {topic}"
    if hasattr(message, "format"):
        return _decompressed(message, name)
    if (encoding := message.encoding.lower()) not in ENCODINGS:
        raise UserError(f"{name} has the encoding '{message.encoding}'; RGB, BGR, mono, Bayer or YUV 4:2:2 is needed")
    (size, channels, conversion), height, width = ENCODINGS[encoding], message.height, message.width
    check_pixels(width, height, name)
    try:
        # Some drivers leave `step` at 0, or give it in pixels, so the rows are measured.
        rows = np.frombuffer(message.data, np.uint8).reshape(height, -1)[:, : width * channels * size]
        values = np.ascontiguousarray(rows).view(f"{'>' if message.is_bigendian else '<'}u{size}")
        pixels: NDArray[Any] = values.astype(f"=u{size}", copy=False).reshape(height, width, -1)
        if pixels.shape[2] != channels:
            raise ValueError("its data is too short")
        pixels = pixels[..., 0] if channels == 1 else pixels
        return as_frame(pixels if conversion is None else cv2.cvtColor(pixels, conversion), name)
    except (ValueError, cv2.error) as error:
        raise UserError(f"{name} is not {width}×{height} in '{message.encoding}': {one_line(error, 120)}") from None


def _decompressed(message: Any, name: str) -> Image:
    """The bytes say whether it is JPEG or PNG. image_transport's format text adds what was compressed."""
    source, _, stored = message.format.lower().partition(";")
    if source.startswith("bayer") and source.strip() in ENCODINGS:
        mosaic = decoded(message.data, name, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
        conversion = ENCODINGS[source.strip()][2]
        assert conversion is not None
        return as_frame(cv2.cvtColor(mosaic, conversion) if mosaic.ndim == 2 else mosaic, name)
    image = decode_image(message.data, name)
    return np.ascontiguousarray(image[..., ::-1]) if "compressed rgb" in stored else image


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
