"""`controller:=turn`: stays where it is, and turns towards the largest box of the target's class."""

import math

from ad_yolo_ros import Command, Controller, ControlRecord, DetectRecord, Intrinsics


class Turn(Controller):
    def __call__(self, seen: DetectRecord, camera: Intrinsics | None) -> ControlRecord:
        boxes = [each.box for each in seen.detections if each.is_a(self.settings.target)]
        box = max(boxes, key=lambda each: each.area, default=None)
        bearing = math.atan2(camera.cx - box.centre[0], camera.fx) if box and camera else 0.0
        return ControlRecord(
            stamp_ns=seen.stamp_ns,
            state="locked" if box else "searching",
            box=box,
            range_m=None,
            command=Command(yaw_rps=2 * bearing),
        )
