"""The benchmark's peer: a plain node around Ultralytics' `predict`."""

from __future__ import annotations

import contextlib
import json
import sys

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image
from std_msgs.msg import String

from ad_yolo_ros.bench.peer import PeerPredictor
from ad_yolo_ros.core import topics
from ad_yolo_ros.core.children import exit_with_parent
from ad_yolo_ros.core.machine import cores


def main(namespace: str, weights: str, rows: str, columns: str, device: str) -> None:
    predict = PeerPredictor(weights, (int(rows), int(columns)), cores(), device == "gpu")
    rclpy.init(args=["--ros-args", "--disable-external-lib-logs"])
    node = rclpy.create_node("peer", namespace=namespace)
    publisher = node.create_publisher(String, topics.DETECTIONS_JSON, 10)

    def on_image(message: Image) -> None:
        image = np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3)
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        publisher.publish(String(data=json.dumps({"stamp_ns": stamp_ns, "detections": predict(image)})))

    node.create_subscription(Image, topics.ATTACKED, on_image, 10)
    with contextlib.suppress(ExternalShutdownException, KeyboardInterrupt):
        rclpy.spin(node)
    node.destroy_node()


if __name__ == "__main__":
    exit_with_parent()
    main(*sys.argv[1:])
