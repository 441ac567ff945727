"""One way to read a bag, a video, a folder of images, or a camera outside ROS."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ad_yolo_ros.config.source import SourceSettings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Shot, Stamper
from ad_yolo_ros.core.sources import is_stream, without_password
from ad_yolo_ros.data import bags, images
from ad_yolo_ros.data.mot import MotTruth
from ad_yolo_ros.data.video import stream_shots, video_shots


class Recording:
    """Streams each frame once, with its number in the file. Most faults show when it is built.

    A recording that is cut off gives what it has, and then says so in `faults`. So does truth of another length.
    """

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        path, name = Path(settings.source), without_password(settings.source)
        self.is_live = is_stream(settings.source)
        if not self.is_live and not os.path.exists(path):
            raise UserError(f"'{name}' does not exist (a topic as source starts with /, and a camera with rtsp://)")
        self._truth = MotTruth(Path(settings.truth), settings.target, settings.named_box) if settings.truth else None
        self.has_truth, self.has_twin = self._truth is not None, False
        self.faults: list[str] = []
        shots: Iterable[Shot | None]
        if not self.is_live and bags.is_bag(path):
            shots = bag = bags.Bag(path, settings.topic, settings.clean_topic)
            self.faults = bag.faults
            self.has_truth, self.has_twin = self.has_truth or bool(bag.truth_topic), bool(bag.clean_topic)
        elif settings.topic or settings.clean_topic:
            raise UserError(f"'{name}' is not a bag, so it has no topics")
        elif self.is_live:
            shots = stream_shots(settings.source, self.faults)
        elif path.is_dir() or path.suffix.lower() in images.SUFFIXES:
            pictures = map(images.read_image, images.image_files(path)) if path.is_dir() else images.read_pages(path)
            shots = (Shot(Frame(index * settings.period_ns, image)) for index, image in enumerate(pictures))
        else:
            shots = video_shots(path, self.faults)
        first, _, last = settings.frames.partition(":")
        self._last = int(last) if last else None
        self._skipped = max(int(first or 1), 1) - 1
        self._shots = itertools.islice(enumerate(shots, start=1), self._skipped, self._last)
        self._first = next((pair for pair in self._shots if pair[1]), None)
        if self._first is None:
            part = f" in {settings.frames}" if settings.frames else ""
            raise UserError(": ".join([f"'{name}' yields no frames{part}", *self.faults[:1]]))

    def __iter__(self) -> Iterator[tuple[int, Shot]]:
        assert self._first is not None
        stamper = Stamper(self._settings.period_ns)
        end_ns, count, given, size, whole = None, 0, 0, (0, 0), True
        for number, shot in itertools.chain([self._first], self._shots):
            if shot:
                frame = replace(shot.frame, stamp_ns=stamper(shot.frame.stamp_ns))
                end_ns, size = end_ns or frame.stamp_ns + round(self._settings.duration_s * 1e9), frame.size
                if self._settings.duration_s and frame.stamp_ns >= end_ns:
                    whole = False
                    break
                truth = self._truth.at(number, size) if self._truth else shot.truth
                yield number, replace(shot, frame=frame, truth=truth)
                given += 1
            count = number
        if lost := count - self._skipped - given:
            start = f"; the first that can is {self._first[0]}" if self._first[0] > self._skipped + 1 else ""
            self.faults.append(f"{lost} frames of '{without_password(self._settings.source)}' cannot be decoded{start}")
        if self._truth and (fault := self._truth.misfit(count, size, whole and count != self._last)):
            self.faults.append(fault)
