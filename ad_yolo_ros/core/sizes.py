"""How large the things are that a detector's classes name."""

from __future__ import annotations

from typing import NamedTuple

from ad_yolo_ros.core.boxes import classes_named


class Size(NamedTuple):
    length_m: float
    width_m: float
    height_m: float


SIZES = {
    **dict.fromkeys(("car", "vehicle"), Size(4.4, 1.8, 1.5)),
    "van": Size(5.0, 2.0, 1.9),
    "truck": Size(6.5, 2.3, 2.4),
    "bus": Size(11.0, 2.5, 3.0),
    **dict.fromkeys(("person", "pedestrian", "people"), Size(0.5, 0.5, 1.7)),
    **dict.fromkeys(("bicycle", "bike"), Size(1.7, 0.6, 1.0)),
    **dict.fromkeys(("motorcycle", "motorbike", "motor"), Size(2.0, 0.8, 1.1)),
}
"""On the small side of typical: what is lower than its size says is nearer than it seems."""


def size_of(target: str) -> Size | None:
    """Of several classes the lowest, since a patch can change a label. None if one of them is unknown."""
    classes = classes_named(target)
    if not classes or not set(classes) <= SIZES.keys():
        return None
    return min((SIZES[name] for name in classes), key=lambda size: size.height_m)
