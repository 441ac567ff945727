"""AirSim's structs, as maps whose keys are in wire order."""

from __future__ import annotations

from typing import Any

from ad_yolo_ros.core.pose import Pose

Struct = dict[str, Any]
SCENE, SEGMENTATION, INFRARED = 0, 5, 7
CLEAN_TWIN = 100
"""Not in AirSim: the built-in simulator's scene without its decal."""
BUILTIN_MARK = "AdYoloBuiltin"
"""The key in `getSettingsString` by which the built-in simulator is known."""

# The leading fields of each reply that is read, for the dialect that sends positional arrays.
Layout = dict[str, Any]
_VECTOR: Layout = dict.fromkeys(("x_val", "y_val", "z_val"))
_QUATERNION: Layout = dict.fromkeys(("w_val", "x_val", "y_val", "z_val"))
POSE: Layout = {"position": _VECTOR, "orientation": _QUATERNION}
CAMERA_INFO: Layout = {"pose": POSE, "fov": None}
COLLISION: Layout = dict.fromkeys(("has_collided", "penetration_depth", "time_stamp"))
CAR_STATE: Layout = {"speed": None}
IMAGE_RESPONSE: Layout = {
    "image_data_uint8": None,
    "image_data_float": None,
    "camera_position": _VECTOR,
    "camera_name": None,
    "camera_orientation": _QUATERNION,
    **dict.fromkeys(("time_stamp", "message", "pixels_as_float", "compress", "width", "height")),
}


def vector(x: float, y: float, z: float) -> Struct:
    return {"x_val": float(x), "y_val": float(y), "z_val": float(z)}


def pose(value: Pose) -> Struct:
    return {"position": vector(*value.position), "orientation": dict(zip(_QUATERNION, value.quaternion, strict=True))}


def read_pose(struct: Struct) -> Pose:
    x, y, z = (float(struct["position"][name]) for name in _VECTOR)
    return Pose.from_quaternion((x, y, z), *(struct["orientation"][name] for name in _QUATERNION))


def positional(value: Any) -> Any:
    """Turns every map inside a value into an array."""
    if isinstance(value, dict | list):
        return [positional(item) for item in (value.values() if isinstance(value, dict) else value)]
    return value


def named(value: Any, layout: Layout | None) -> Any:
    """Turns a positional struct into a map, and leaves a map as it is."""
    if layout is None or isinstance(value, dict):
        return value
    return {name: named(item, inner) for (name, inner), item in zip(layout.items(), value, strict=False)}
