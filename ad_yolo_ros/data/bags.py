"""Frames from ROS 1 and ROS 2 bags, with no ROS installed."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ad_yolo_ros.core import topics
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Frame, Intrinsics, Shot
from ad_yolo_ros.core.limits import read_yaml
from ad_yolo_ros.core.records import TruthRecord, from_json
from ad_yolo_ros.data import messages
from ad_yolo_ros.data.bag_files import SUFFIXES, BagFile
from ad_yolo_ros.data.image_topics import ImageTopic, Picture
from ad_yolo_ros.data.images import natural_key
from ad_yolo_ros.data.message_types import VIDEO_TYPES, deserializer

LOOK_AHEAD = 30
"""How many frames may come between a frame and its truth or its clean twin."""


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or bool(_storage_files(path))


def _storage_files(path: Path) -> list[Path]:
    """Of a file and its compressed or decompressed copy, only one."""
    files = [file for file in (path.iterdir() if path.is_dir() else [path]) if file.name.lower().endswith(SUFFIXES)]
    unique = {file.name.removesuffix(".zstd"): file for file in sorted(files, reverse=True) if file.name[0] != "."}
    return sorted(unique.values(), key=natural_key)


def _missing_files(path: Path, files: list[Path]) -> list[str]:
    """Those that `metadata.yaml` lists. Nothing else in it is trusted: it often disagrees with the files."""
    try:
        listed = read_yaml(path / "metadata.yaml")["rosbag2_bagfile_information"]["relative_file_paths"]
        names = {Path(name).name.removesuffix(".zstd") for name in listed}
    except (OSError, UserError, KeyError, TypeError):
        return []
    return sorted(names - {file.name.removesuffix(".zstd") for file in files})


class Bag:
    """`faults` gathers what was found missing or cut off. What comes before a cut, and in later files, is read."""

    def __init__(self, path: Path, topic: str, clean_topic: str) -> None:
        files = _storage_files(path)
        self._path, self._parts = path, [BagFile(file) for file in files]
        self.faults = [f"'{path}' lacks its file '{name}'" for name in _missing_files(path, files)]
        self._types = types = {name: kind for part in self._parts for name, kind in part.topics().items()}
        if not types and (cause := next((part.fault for part in self._parts if part.fault), "".join(self.faults[:1]))):
            raise UserError(f"bag '{path}' cannot be read: {cause}")
        self._images = sorted(name for name, kind in types.items() if kind in {*messages.IMAGE_TYPES, *VIDEO_TYPES})
        if not self._images:
            raise UserError(f"bag '{path}' has no image topic; it has: {', '.join(sorted(types)) or 'no topics'}")
        # A bag that we recorded holds camera, attacked and truth topics side by side in one namespace.
        ours = next(
            (n.removesuffix(topics.TRACE) for n in types if n.removesuffix(topics.TRACE) + topics.CAMERA in types), None
        )
        self._is_ours = bool(ours)
        self._topic = self._image_topic(topic or (ours + topics.CAMERA if ours else ""))
        if ours and not clean_topic and self._topic == ours + topics.ATTACKED:
            clean_topic = ours + topics.CAMERA
        self.clean_topic = self._image_topic(clean_topic) if clean_topic else ""
        if self.clean_topic == self._topic:
            raise UserError(f"topic and clean_topic are both {self._topic}; name the patched one with --topic")
        self.truth_topic = ours + topics.TRUTH if ours and ours + topics.TRUTH in types else ""
        info_topic = messages.camera_info_topic(self.clean_topic or self._topic)
        self._info_topic = info_topic if types.get(info_topic) == "sensor_msgs/msg/CameraInfo" else ""

    def __iter__(self) -> Iterator[Shot | None]:
        """None stands for a frame that cannot be decoded."""
        waiting: deque[Picture] = deque()
        companions: dict[str, dict[int, Any]] = {name: {} for name in (self.clean_topic, self.truth_topic) if name}
        info = None
        for topic, item in self._items():
            if topic == self._info_topic:
                info = item
            elif topic == self._topic:
                waiting.append(item)
            else:
                companions[topic][item.stamp_ns] = item
                if len(companions[topic]) > 2 * LOOK_AHEAD:
                    del companions[topic][next(iter(companions[topic]))]
            while len(waiting) > LOOK_AHEAD or (
                waiting and all(waiting[0].stamp_ns in found for found in companions.values())
            ):
                yield self._shot(waiting.popleft(), info, companions)
        for picture in waiting:
            yield self._shot(picture, info, companions)

    def _shot(self, picture: Picture, info: Any, companions: dict[str, dict[int, Any]]) -> Shot | None:
        stamp_ns = picture.stamp_ns
        twin, record = (companions.get(name, {}).pop(stamp_ns, None) for name in (self.clean_topic, self.truth_topic))
        if picture.image is None or (twin and twin.image is None):
            return None
        frame, clean = Frame(stamp_ns or picture.logged_ns, picture.image), twin and twin.image
        if self.clean_topic and (clean is None or clean.shape != frame.image.shape):
            raise UserError(
                f"{self.clean_topic} has no frame of the same stamp and size as {self._topic} at {stamp_ns} ns"
            )
        camera = info and self._intrinsics(info, frame.size)
        truth = record.truth if isinstance(record, TruthRecord) else None
        return Shot(frame, camera, truth, clean, picture.frame_id or topics.OPTICAL_FRAME)

    def _intrinsics(self, info: Any, size: tuple[int, int]) -> Intrinsics | None:
        """Recall needs none, so a calibration that does not fit is left out, and the frames are still scored."""
        if self._is_ours:  # checked when it was recorded, and its ROI is already applied
            return messages.intrinsics_of(info)
        try:
            return messages.intrinsics_for(info, size, self.clean_topic or self._topic)
        except UserError as error:
            self.faults += [str(error)] if str(error) not in self.faults else []
            return None

    def _items(self) -> Iterator[tuple[str, Any]]:
        """Pictures, truth records and CameraInfo messages, each with its topic."""
        images = {name: ImageTopic(name) for name in (self._topic, self.clean_topic) if name}
        for topic, logged_ns, message in self._messages():
            for item in images[topic].add(message, logged_ns) if topic in images else [message]:
                yield topic, item
        for topic, reader in images.items():
            yield from ((topic, picture) for picture in reader.finish())
            self.faults += [f"in '{self._path}', {reader.fault}"] if reader.fault else []

    def _messages(self) -> Iterator[tuple[str, int, Any]]:
        wanted = {self._topic, self.clean_topic, self.truth_topic, self._info_topic}
        for part in self._parts:
            for topic, logged_ns, raw in part.messages(wanted - {""}):
                try:
                    message = deserializer(topic)(raw)
                    item = from_json(message.data) if topic.name == self.truth_topic else message
                except Exception as error:  # rosbags raises whatever its unpacking meets
                    part.fault = f"'{part.path}' has a damaged message on {topic.name} ({one_line(error, 120)})"
                    break
                yield topic.name, logged_ns, item
            self.faults += [part.fault] if part.fault else []

    def _image_topic(self, name: str) -> str:
        matches = [topic for topic in self._images if not name or topic.strip("/") == name.strip("/")]
        if len(matches) != 1:
            cause = f"has no image topic '{name}'" if name else "has several image topics"
            raise UserError(f"bag '{self._path}' {cause}; choose with --topic: {', '.join(self._images)}")
        return matches[0]
