"""A real rclpy node in the test's own process: a camera, a vehicle's base and a `ros2 param set`."""

import os
import threading
import time

import numpy as np
import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image

from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.nodes import convert
from support.tools import wait_for


def with_noise(image):
    """No two frames of a real camera are the same."""
    noisy = image.copy()
    noisy[-8:] ^= np.frombuffer(os.urandom(noisy[-8:].size), np.uint8).reshape(noisy[-8:].shape) & 15
    return noisy


class Probe:
    def __enter__(self):
        self.context = rclpy.Context()
        rclpy.init(
            context=self.context,
            args=["--ros-args", "--disable-external-lib-logs"],
            signal_handler_options=SignalHandlerOptions.NO,
        )
        self.node = rclpy.create_node("probe", context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.running, self.filming, self.clients = True, True, {}
        self.thread = threading.Thread(target=self.spin)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.running = False
        self.thread.join()
        self.executor.shutdown()
        self.node.destroy_node()
        self.context.shutdown()

    def spin(self):
        while self.running:
            self.executor.spin_once(0.05)

    def listen(self, kind, topic):
        heard = []
        self.node.create_subscription(kind, topic, heard.append, 100)
        return heard

    def listen_timed(self, kind, topic):
        heard = []
        self.node.create_subscription(kind, topic, lambda message: heard.append((time.monotonic(), message)), 100)
        return heard

    def film(self, shot, calibrated=True):
        """Publishes one scene on /cam/image_raw, ten times a second, while `filming`.

        `stamp` gives each frame's stamp, and `picture` its pixels.
        """
        self.stamp, self.picture, self.camera = time.time_ns, lambda: with_noise(shot.frame.image), shot.intrinsics
        images = self.node.create_publisher(Image, "/cam/image_raw", 1)
        infos = self.node.create_publisher(CameraInfo, "/cam/camera_info", 1)

        def publish():
            if self.filming:
                now = self.stamp()
                infos.publish(convert.camera_info_message(self.camera if calibrated else None, now))
                images.publish(convert.image_message(Frame(now, self.picture()), "front_optical"))

        self.node.create_timer(0.1, publish)

    def set(self, node, name, value):
        future = self.ask(node, name, value)
        wait_for(future.done, f"{node} to answer")
        return future.result().results[0]

    def ask(self, node, name, value):
        if node not in self.clients:  # every node of the run keeps a record of each client
            self.clients[node] = self.node.create_client(SetParameters, f"{node}/set_parameters")
        client = self.clients[node]
        assert client.wait_for_service(60)
        time.sleep(0.5)  # the reply's way back is matched a moment after the request's way out
        return client.call_async(SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()]))
