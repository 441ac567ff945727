"""Plain values to ROS messages. `data.messages` goes the other way."""

from __future__ import annotations

import array
from dataclasses import astuple
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, Vector3
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.frames import Command, Frame, Intrinsics
from ad_yolo_ros.core.records import DetectRecord
from ad_yolo_ros.data import messages


def header(stamp_ns: int, frame_id: str = topics.OPTICAL_FRAME) -> Header:
    made = Header(frame_id=frame_id)
    made.stamp.sec, made.stamp.nanosec = divmod(stamp_ns, 10**9)
    return made


def image_message(frame: Frame, frame_id: str = topics.OPTICAL_FRAME) -> Image:
    width, height = frame.size
    pixels = array.array("B")  # given anything else, rclpy checks each byte in Python
    pixels.frombytes(np.ascontiguousarray(frame.image).data.cast("B"))
    return Image(
        header=header(frame.stamp_ns, frame_id),
        height=height,
        width=width,
        encoding="bgr8",
        step=3 * width,
        data=pixels,
    )


def frame_of(message: Image) -> Frame:
    return Frame(messages.stamp_ns(message), messages.image_of(message, topics.CAMERA))


def camera_info_message(camera: Intrinsics | None, stamp_ns: int, frame_id: str = topics.OPTICAL_FRAME) -> CameraInfo:
    """For None it is all zeros, as from an uncalibrated camera."""
    fields = messages.camera_info_fields(camera) if camera else {}
    return CameraInfo(header=header(stamp_ns, frame_id), d=[0.0] * 5, **fields)


def twist(command: Command) -> Twist:
    forward, left, up, yaw = map(float, astuple(command))  # Humble refuses an int for a float
    return Twist(linear=Vector3(x=forward, y=left, z=up), angular=Vector3(z=yaw))


def command_of(message: Twist) -> Command:
    return Command(message.linear.x, message.linear.y, message.linear.z, message.angular.z)


def detection_array(vision: Any, record: DetectRecord, frame_id: str = topics.OPTICAL_FRAME) -> Any:
    """`vision` is the module `vision_msgs.msg`, which not every install has."""
    made = vision.Detection2DArray(header=header(record.stamp_ns, frame_id))
    for found in record.detections:
        detection, result = vision.Detection2D(header=made.header), vision.ObjectHypothesisWithPose()
        detection.bbox.center.position.x, detection.bbox.center.position.y = map(float, found.box.centre)
        detection.bbox.size_x, detection.bbox.size_y = float(found.box.width), float(found.box.height)
        result.hypothesis.class_id, result.hypothesis.score = found.label, float(found.score)
        detection.results.append(result)
        made.detections.append(detection)
    return made
