"""Whether the class to follow is what the simulator's target is."""

from __future__ import annotations

import re

from ad_yolo_ros.config.source import SourceSettings
from ad_yolo_ros.core.boxes import classes_named
from ad_yolo_ros.core.errors import UserError

BUILTIN_TARGET = "TargetCar"


def check_target(settings: SourceSettings) -> None:
    """`labels` says what an object is, and so do the built-in simulator's names. Any other is taken on trust."""
    if not settings.simulated:
        return
    name, stem = settings.target_object, re.sub(r"_?\d+$", "", settings.target_object).casefold()
    kinds = [label for label, pattern in settings.label_patterns.items() if pattern.fullmatch(name)]
    if name == BUILTIN_TARGET:
        kinds.append("car")
    elif kinds or (settings.source_kind == "builtin" and stem != name.casefold()):
        kinds.append(stem)  # Bus_1 is a bus, though it is labelled a truck
    if kinds and not {each for kind in kinds for each in classes_named(kind)} & set(classes_named(settings.target)):
        raise UserError(
            f"target '{settings.target}' does not fit target_object '{name}', which is a {kinds[0]}; follow a "
            f"{kinds[0]}, choose another target_object, or give its class in the weights as labels:='CLASS={name}'"
        )
