"""For a robot: detector, tracking controller and gate, with no attacker, locator or logger."""

from launch import LaunchDescription

from ad_yolo_ros.nodes.launching import launch_description


def generate_launch_description() -> LaunchDescription:
    return launch_description("tracking.launch.py", tracking_only="true")
