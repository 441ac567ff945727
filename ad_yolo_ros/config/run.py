"""A run as a whole: what it may drive, its names in ROS, and its folder."""

from __future__ import annotations

from ad_yolo_ros.config.base import ROS_NAME, Group, setting
from ad_yolo_ros.core.topics import CMD_VEL


class RunSettings(Group):
    latency_s: float = setting(0.0, "Lockstep: a command acts this long after its frame, and at least one frame.", ge=0)
    drive_under_attack: bool = setting(False, "Allow a topic source to drive with a patch on its frames.")
    drive_on_sim_weights: bool = setting(
        False, "Allow a topic source to drive on a shipped model, or on one that knows only a simulator."
    )
    cmd_vel_stamped: bool = setting(False, "Publish cmd_vel as TwistStamped, and not as Twist.")
    tracking_only: bool = setting(
        False, "Live: detector, controller and gate alone, as tracking.launch.py starts them."
    )
    use_sim_time: bool = setting(False, "Stamp cmd_vel by /clock. Time-outs always run on the machine's own clock.")
    lan: bool = setting(False, "Let other machines see the run's topics. A topic as source does that anyway.")
    cmd_vel_topic: str = setting(CMD_VEL, "Where the gate publishes.", pattern=f"^/?{ROS_NAME}$")
    record: bool = setting(False, "Also write an MCAP bag into the run folder.")
    out: str = setting("", "The run folder; it must be new or empty. Empty: a new folder under runs/.")
    params_file: str = setting("", "A YAML file of these settings. Arguments win over it.")
    namespace: str = setting("ad_yolo", "The ROS namespace; a second run gets ad_yolo_2.", pattern=f"^/?{ROS_NAME}$")
