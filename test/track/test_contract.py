"""What holds for every controller in the registry."""

import pytest

from ad_yolo_ros.config.controller import ControllerSettings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import Command, Intrinsics
from ad_yolo_ros.core.records import DetectRecord, ModelInfo
from ad_yolo_ros.registry import CONTROLLERS
from ad_yolo_ros.track.base import controller_of


@pytest.mark.parametrize("name", [*CONTROLLERS.built_in, "turn"])
def test_it_turns_towards_a_target_and_stops_without_one(name, examples):
    controller, camera = controller_of(ControllerSettings(controller=name)), Intrinsics.from_fov(640, 480, 40)

    def step(number, *boxes):
        found = tuple(Detection(box, "car") for box in boxes)
        model = ModelInfo("w", "0", "r", "p", ("car",))
        return controller(DetectRecord(stamp_ns=number * 10**8, size=(640, 480), model=model, detections=found), camera)

    assert step(0).command == Command()
    on_the_left = [step(number, Box(100, 200, 200, 280)) for number in range(1, 5)][-1]
    assert (on_the_left.state, on_the_left.stamp_ns, on_the_left.command.yaw_rps > 0) == ("locked", 4 * 10**8, True)
    assert [step(number) for number in range(5, 30)][-1].command == Command()
