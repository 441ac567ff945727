"""One way to read a bag, a video or a folder of images."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Shot, Stamper
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data import bags, images
from ad_yolo_ros.data.mot import MotTruth
from ad_yolo_ros.data.video import video_shots


class Recording:
    """Streams each frame once, with its number in the file. Most faults show when it is built.

    A recording that is cut off gives what it has, and then says so in `faults`.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        path = Path(settings.source)
        if not path.exists():
            raise UserError(f"'{path}' does not exist (a topic as source starts with /)")
        self._truth = MotTruth(Path(settings.truth), settings.target, settings.named_box) if settings.truth else None
        self.has_truth, self.has_twin = self._truth is not None, False
        self.faults: list[str] = []
        shots: Iterable[Shot]
        if bags.is_bag(path):
            shots = bag = bags.Bag(path, settings.topic, settings.clean_topic)
            self.faults = bag.faults
            self.has_truth, self.has_twin = self.has_truth or bool(bag.truth_topic), bool(bag.clean_topic)
        elif settings.topic or settings.clean_topic:
            raise UserError(f"'{path}' is not a bag, so it has no topics")
        elif path.is_dir() or path.suffix.lower() in images.SUFFIXES:
            files = images.image_files(path) if path.is_dir() else [path]
            shots = (
                Shot(Frame(index * settings.period_ns, images.read_image(file))) for index, file in enumerate(files)
            )
        else:
            shots = video_shots(path, self.faults)
        first, _, last = settings.frames.partition(":")
        self._shots = itertools.islice(
            enumerate(shots, start=1), max(int(first or 1), 1) - 1, int(last) if last else None
        )
        self._first = next(self._shots, None)
        if self._first is None:
            part = f" in {settings.frames}" if settings.frames else ""
            raise UserError(": ".join([f"'{path}' yields no frames{part}", *self.faults[:1]]))

    def __iter__(self) -> Iterator[tuple[int, Shot]]:
        assert self._first is not None
        stamper = Stamper(self._settings.period_ns)
        end_ns = None
        for number, shot in itertools.chain([self._first], self._shots):
            frame = Frame(stamper(shot.frame.stamp_ns), shot.frame.image)
            end_ns = end_ns or frame.stamp_ns + round(self._settings.duration_s * 1e9)
            if self._settings.duration_s and frame.stamp_ns >= end_ns:
                return
            yield (
                number,
                replace(shot, frame=frame, truth=self._truth.at(number, frame.size) if self._truth else shot.truth),
            )
