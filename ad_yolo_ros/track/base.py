"""The interface of a controller. It only asks for motion: the gate decides."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import astuple
from typing import get_args

from ad_yolo_ros import registry
from ad_yolo_ros.config.controller import ControllerSettings
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Command, Intrinsics
from ad_yolo_ros.core.records import ControlRecord, DetectRecord, TrackState, elapsed_ms


class Controller(ABC):
    def __init__(self, settings: ControllerSettings) -> None:
        self.settings = settings

    @abstractmethod
    def __call__(self, seen: DetectRecord, camera: Intrinsics | None) -> ControlRecord:
        """For each frame, in order. `camera` is None until the intrinsics are known."""


def controller_of(settings: ControllerSettings) -> Callable[[DetectRecord, Intrinsics | None], ControlRecord]:
    """The one that the settings name. A plug-in's answer is checked and timed."""
    name, controllers = settings.controller, registry.CONTROLLERS
    kind = controllers.load(name)
    with controllers.blaming(name):
        controller: Controller = kind(ControllerSettings.of(settings))

    def checked(seen: DetectRecord, camera: Intrinsics | None) -> ControlRecord:
        began_ns = time.monotonic_ns()
        with controllers.blaming(name):
            record = controller(seen, camera)
            command, box = Command(*map(float, astuple(record.command))), record.box and Box(*map(float, record.box))
            range_m = None if record.range_m is None else float(record.range_m)
            sound = all(map(math.isfinite, (*astuple(command), *(box or ()), range_m or 0)))
            if not sound or record.state not in get_args(TrackState):
                raise ValueError(f"it returned {record}")
        return ControlRecord(
            stamp_ns=seen.stamp_ns, state=record.state, box=box, range_m=range_m, command=command,
            latency_ms=elapsed_ms(began_ns),
        )  # fmt: skip

    return controller if name in controllers.built_in else checked
