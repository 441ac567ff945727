"""The benchmark's camera and listener. Each line of input is a call in JSON, and each line of output its result."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_msgs.msg import String

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.nodes import convert

PAUSE_S = 0.003
"""Between frames, so that what a node does after it has answered is not charged to its next frame."""


class Stopwatch:
    def __init__(self) -> None:
        self._node = rclpy.create_node("stopwatch", start_parameter_services=False, enable_rosout=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self._node)
        self._cameras: dict[str, Any] = {}
        self._heard: list[tuple[int, str]] = []

    def connect(self, namespace: str) -> None:
        self._cameras[namespace] = self._node.create_publisher(Image, f"/{namespace}/{topics.ATTACKED}", 1)
        self._listen(namespace)

    def send(self, namespace: str, file: str, indices: list[int], patience_s: float) -> list[dict[str, Any] | None]:
        """One frame in flight. `ms` is from just before `publish` to the callback; None is no answer."""
        images = np.load(file, mmap_mode="r")
        return [self._round_trip(namespace, images[index], patience_s) for index in indices]

    def watch(self, namespace: str) -> None:
        self._listen(namespace)
        self._client = self._node.create_client(SetParameters, f"/{namespace}/detector/set_parameters")
        self._client.wait_for_service(60)

    def answers(self, seconds: float) -> list[int]:
        """When the detector finished each frame, since the last call and for this long."""
        self._until(lambda: False, seconds)
        heard, self._heard = self._heard, []
        return [json.loads(text)["done_ns"] for _, text in heard]

    def swap(self, weights: str, patience_s: float) -> str:
        """Why it was refused, if it was."""
        request = SetParameters.Request(parameters=[Parameter("weights", value=weights).to_parameter_msg()])
        reply = self._client.call_async(request)
        return str(reply.result().results[0].reason) if self._until(reply.done, patience_s) else "it did not answer"

    def _listen(self, namespace: str) -> None:
        def hear(message: String) -> None:
            self._heard.append((time.perf_counter_ns(), message.data))

        self._node.create_subscription(String, f"/{namespace}/{topics.DETECTIONS_JSON}", hear, 1000)

    def _round_trip(self, namespace: str, image: Any, patience_s: float) -> dict[str, Any] | None:
        stamp_ns = time.time_ns()
        message = convert.image_message(Frame(stamp_ns, image))
        time.sleep(PAUSE_S)
        began_ns = time.perf_counter_ns()
        self._cameras[namespace].publish(message)
        while self._until(lambda: bool(self._heard), patience_s):
            heard_ns, text = self._heard.pop(0)
            if (answer := json.loads(text))["stamp_ns"] == stamp_ns:
                return answer | {"ms": (heard_ns - began_ns) / 1e6}
        return None

    def _until(self, condition: Callable[[], bool], patience_s: float) -> bool:
        deadline = time.monotonic() + patience_s
        while not condition() and (left_s := deadline - time.monotonic()) > 0:
            self._executor.spin_once(left_s)
        return condition()


if __name__ == "__main__":
    rclpy.init(args=["--ros-args", "--disable-external-lib-logs"])
    stopwatch = Stopwatch()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(f"={json.dumps(getattr(stopwatch, name)(*arguments))}", flush=True)
