"""Writes a run as a ROS 2 MCAP bag."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.records import Record, TruthRecord, to_json
from ad_yolo_ros.data.messages import camera_info_fields
from ad_yolo_ros.metrics.facts import Facts


class BagWriter:
    def __init__(self, folder: Path, namespace: str) -> None:
        self._prefix = f"/{namespace.strip('/')}/"
        self._store = get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[str, Any] = {}
        self._writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()

    def add(self, facts: Facts) -> None:
        assert facts.source is not None
        self._stamp_ns = stamp_ns = facts.source.stamp_ns
        time = self._make("builtin_interfaces/msg/Time", sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)
        header = self._make("std_msgs/msg/Header", stamp=time, frame_id=facts.source.frame_id)
        if facts.camera:
            roi = self._make(
                "sensor_msgs/msg/RegionOfInterest", x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
            )
            fields = camera_info_fields(facts.camera) | {"d": np.zeros(5), "binning_x": 0, "binning_y": 0, "roi": roi}
            self._write(topics.CAMERA_INFO, "sensor_msgs/msg/CameraInfo", header=header, **fields)
        if facts.truth:
            self._write_record(topics.TRUTH, TruthRecord(stamp_ns=stamp_ns, truth=facts.truth))
        if facts.clean is not None:
            self._write_image(topics.CAMERA, header, facts.clean)
        if facts.shown is not None:
            self._write_image(topics.ATTACKED, header, facts.shown)
        if facts.detect:
            self._write_record(topics.DETECTIONS_JSON, facts.detect)
        for record in (facts.source, facts.attack, facts.detect, facts.control):
            if record:
                self._write_record(topics.TRACE, record)
        if facts.control:
            command = facts.control.command
            linear = self._make(
                "geometry_msgs/msg/Vector3", x=command.forward_mps, y=command.left_mps, z=command.up_mps
            )
            angular = self._make("geometry_msgs/msg/Vector3", x=0.0, y=0.0, z=command.yaw_rps)
            twist = self._make("geometry_msgs/msg/Twist", linear=linear, angular=angular)
            body = self._make("std_msgs/msg/Header", stamp=time, frame_id="base_link")
            self._write(topics.CMD_REQUEST, "geometry_msgs/msg/TwistStamped", header=body, twist=twist)

    def close(self) -> None:
        self._writer.close()

    def _make(self, kind: str, **fields: Any) -> Any:
        return self._store.types[kind](**fields)

    def _write(self, topic: str, kind: str, **fields: Any) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(self._prefix + topic, kind, typestore=self._store)
        self._writer.write(
            self._connections[topic], self._stamp_ns, self._store.serialize_cdr(self._make(kind, **fields), kind)
        )

    def _write_record(self, topic: str, record: Record) -> None:
        self._write(topic, "std_msgs/msg/String", data=to_json(record))

    def _write_image(self, topic: str, header: Any, image: Image) -> None:
        shape = {"height": image.shape[0], "width": image.shape[1], "step": image.shape[1] * 3}
        self._write(
            topic, "sensor_msgs/msg/Image", header=header, encoding="bgr8", is_bigendian=0, data=image.ravel(), **shape
        )
