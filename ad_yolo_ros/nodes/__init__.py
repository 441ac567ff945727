"""The rclpy nodes: each converts messages and calls one stage."""
