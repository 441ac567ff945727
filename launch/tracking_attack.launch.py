"""The live loop: source, patch attacker, detector, tracking controller and logger."""

from launch import LaunchDescription

from ad_yolo_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("tracking_attack.launch.py")
