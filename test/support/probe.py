"""A real rclpy node in the test's own process: a camera, a vehicle's base and a `ros2 param set`."""

import threading
import time

import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image

from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.nodes import convert
from support.tools import wait_for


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
        self.running, self.filming = True, True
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
        """Publishes the same picture on /cam/image_raw, ten times a second, while `filming`."""
        images = self.node.create_publisher(Image, "/cam/image_raw", 1)
        infos = self.node.create_publisher(CameraInfo, "/cam/camera_info", 1)

        def publish():
            if self.filming:
                now = time.time_ns()
                infos.publish(convert.camera_info_message(shot.intrinsics, now) if calibrated else CameraInfo())
                images.publish(convert.image_message(Frame(now, shot.frame.image)))

        self.node.create_timer(0.1, publish)

    def set(self, node, name, value):
        future = self.ask(node, name, value)
        wait_for(future.done, f"{node} to answer")
        return future.result().results[0]

    def ask(self, node, name, value):
        client = self.node.create_client(SetParameters, f"{node}/set_parameters")
        assert client.wait_for_service(60)
        time.sleep(0.5)  # the reply's way back is matched a moment after the request's way out
        return client.call_async(SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()]))
