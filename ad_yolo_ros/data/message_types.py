"""From a bag's bytes to messages, as ROS 1 or ROS 2 wrote them, in whichever kind of file."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from ad_yolo_ros.data.bag_files import Topic

_FOXGLOVE = "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
VIDEO_TYPES = {
    "foxglove_msgs/msg/CompressedVideo": _FOXGLOVE,
    "foxglove_msgs/msg/CompressedImage": _FOXGLOVE,
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\n"
        "uint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data"
    ),
}
"""Their fields, for a bag that does not define them."""
HEADER = "std_msgs/msg/Header"
PARTS = (HEADER, "builtin_interfaces/msg/Time", "sensor_msgs/msg/RegionOfInterest")


@functools.lru_cache(maxsize=32)
def deserializer(topic: Topic) -> Callable[[bytes], Any]:
    """The bag's own definition is taken where writers differ: for the header, and for types that are not stock."""
    stock = get_typestore(Stores.ROS1_NOETIC if topic.is_ros1 else Stores.ROS2_HUMBLE).fielddefs
    types = {name: stock[name] for name in (*PARTS, topic.kind) if name in stock}
    if topic.kind in VIDEO_TYPES:
        types |= get_types_from_msg(VIDEO_TYPES[topic.kind], topic.kind)
    with contextlib.suppress(TypesysError):  # it is IDL, or damaged
        own = get_types_from_msg(topic.definition, topic.kind) if topic.definition.strip() else {}
        types |= {name: own[name] for name in own if name == HEADER or name in VIDEO_TYPES}
    store = get_typestore(Stores.EMPTY)
    store.register(types)
    return functools.partial(store.deserialize_ros1 if topic.is_ros1 else store.deserialize_cdr, typename=topic.kind)
