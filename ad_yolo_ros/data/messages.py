"""ROS image and camera messages, whether rclpy or rosbags made them, as plain values."""

from __future__ import annotations

import math
import re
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
_NUMBERS = {"8u": "u1", "16u": "u2", "16s": "i2", "32s": "i4", "32f": "f4", "64f": "f8"}
_SEMI_PLANAR = {"nv12": cv2.COLOR_YUV2BGR_NV12, "nv21": cv2.COLOR_YUV2BGR_NV21}
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{8 * size}": (f"u{size}", *rest) for name, rest in _COLOURS.items() for size in (1, 2)},
    **{f"{name}c{n}": (kind, n, None) for name, kind in _NUMBERS.items() for n in (1, 3)},
    **{f"{8 * size}uc4": (f"u{size}", 4, cv2.COLOR_BGRA2BGR) for size in (1, 2)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    **{name: ("u1", 1, conversion) for name, conversion in _SEMI_PLANAR.items()},
}
"""The type of a value, values a pixel, and the conversion to BGR."""
RECTIFIED = re.compile(r"(?<![a-z])(rect(ified)?|undist[a-z]*)(?![a-z])", re.IGNORECASE)
OFF_CENTRE = 0.1
"""As a share of the side. A lens is centred to a few per cent, so a K that is further off is for another size."""
OTHER_SHAPE = 0.02
"""An image may be scaled after calibration. If its shape differs by more than this, it was cropped."""


def stamp_ns(message: Any) -> int:
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def image_of(message: Any, topic: str) -> Image:
    """From an Image or a CompressedImage. A `bgr8` frame stays in the message's own memory."""
    name = f"a frame of {topic}"
    if hasattr(message, "format"):
        return _decompressed(message, name)
    if (encoding := message.encoding.lower()) not in ENCODINGS:
        raise UserError(
            f"{name} has the encoding '{message.encoding}'; RGB, BGR, mono, float, Bayer, YUV 4:2:2 or NV12 is needed"
        )
    (kind, channels, conversion), height, width = ENCODINGS[encoding], message.height, message.width
    check_pixels(width, height, name)
    try:
        data = np.frombuffer(message.data, np.uint8)
        # Some drivers leave `step` at 0, or give it in pixels, so the rows are measured.
        rows = _planes(data, message) if encoding in _SEMI_PLANAR else data.reshape(height, -1)
        rows = np.ascontiguousarray(rows[:, : width * channels * int(kind[1])])
        values = rows.view((">" if message.is_bigendian else "<") + kind)
        pixels: NDArray[Any] = values.astype(kind, copy=False).reshape(len(rows), width, -1)
        if pixels.shape[2] != channels:
            raise ValueError("its data is too short")
        pixels = pixels[..., 0] if channels == 1 else pixels
        return as_frame(pixels if conversion is None else cv2.cvtColor(pixels, conversion), name)
    except (ValueError, cv2.error) as error:
        raise UserError(f"{name} is not {width}×{height} in '{message.encoding}': {one_line(error, 120)}") from None


def _planes(data: Image, message: Any) -> Image:
    """The rows of luma, then half as many of chroma. Hardware pads rows, and sometimes each plane's height."""
    height, step = message.height, message.step
    if height % 2:
        raise ValueError("its height is odd")
    padded = step >= max(1, message.width) and data.size % step == 0 and data.size // step > height * 3 // 2
    rows = data.reshape(-1, step) if padded else data.reshape(height * 3 // 2, -1)
    chroma_at = len(rows) * 2 // 3
    return np.vstack([rows[:height], rows[chroma_at : chroma_at + height // 2]]) if padded else rows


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


def intrinsics_of(message: Any, image_topic: str = "") -> Intrinsics | None:
    """Of the image as it is sent: within the ROI, and binned. None for an uncalibrated camera, which sends zeros.

    It checks nothing. For a camera's own CameraInfo, call `intrinsics_for`.
    """
    sensor = _sensor(message, image_topic)
    return sensor and _window(sensor, message)


def intrinsics_for(message: Any, size: tuple[int, int], image_topic: str) -> Intrinsics | None:
    """For an image of this width and height. A calibration that was made for another image is a `UserError`."""
    if (sensor := _sensor(message, image_topic)) is None:
        return None
    camera, (left, top, width, height) = _window(sensor, message), _roi(message)
    whole = f"{sensor.width}×{sensor.height}"
    if max(abs(sensor.cx / sensor.width - 0.5), abs(sensor.cy / sensor.height - 0.5)) > OFF_CENTRE:
        cause = f"its principal point ({sensor.cx:.0f}, {sensor.cy:.0f}) is far from the middle of {whole}"
    elif left + width > sensor.width or top + height > sensor.height:
        cause = f"its ROI of {width}×{height} at ({left}, {top}) reaches outside {whole}"
    elif abs(size[0] * camera.height / (size[1] * camera.width) - 1) > OTHER_SHAPE:
        cause = f"it is for {camera.width}×{camera.height}, which is another shape"
    else:
        return camera.resized(*size)
    raise UserError(
        f"the camera_info of {image_topic} does not fit its {size[0]}×{size[1]} image: {cause}; "
        "calibrate at this size, or give the crop as the ROI"
    )


def _sensor(message: Any, image_topic: str) -> Intrinsics | None:
    """P describes a rectified image and K a raw one, and only the topic's name tells which this is."""
    k, p = (message.k, message.p) if hasattr(message, "k") else (message.K, message.P)
    raw, rectified = (k[0], k[4], k[2], k[5]), (p[0], p[5], p[2], p[6])
    for values in (rectified, raw) if RECTIFIED.search(image_topic) else (raw, rectified):
        if all(map(math.isfinite, values)) and min(*values[:2], message.width, message.height) > 0:
            return Intrinsics(message.width, message.height, *map(float, values))
    return None


def _roi(message: Any) -> tuple[int, int, int, int]:
    roi = message.roi
    return roi.x_offset, roi.y_offset, roi.width or message.width, roi.height or message.height


def _window(sensor: Intrinsics, message: Any) -> Intrinsics:
    left, top, width, height = _roi(message)
    cropped = Intrinsics(width, height, sensor.fx, sensor.fy, sensor.cx - left, sensor.cy - top)
    return cropped.resized(max(1, width // (message.binning_x or 1)), max(1, height // (message.binning_y or 1)))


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
    return re.sub("/(compressed|ffmpeg|foxglove)$", "", image_topic).rpartition("/")[0] + "/camera_info"
