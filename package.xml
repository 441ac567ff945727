<?xml version="1.0"?>
<package format="3">
  <name>ad_yolo_ros</name>
  <version>0.1.0</version>
  <description>Show, measure and defeat adversarial patches in a camera-based follower.</description>
  <maintainer email="maintainers@ad-yolo-ros.example">The ad_yolo_ros maintainers</maintainer>
  <license>AGPL-3.0-only</license>

  <!-- The Python libraries are listed in setup.py; rosdep has no keys for most of them. -->
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
