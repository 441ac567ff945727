"""Joins every stage's record of each frame, scores it off the control path, and fills the run folder."""

from __future__ import annotations

import math
import queue
import time
from pathlib import Path

from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String, UInt32

from ad_yolo_ros.attacks.patch.files import decal_of, patch_of
from ad_yolo_ros.core import topics
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.machine import give_way
from ad_yolo_ros.core.records import from_json
from ad_yolo_ros.data import messages
from ad_yolo_ros.metrics.clean_pass import CleanPass
from ad_yolo_ros.metrics.facts import Facts
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import EVERY, LATCHED, RECENT, StageNode, spin, stopping
from ad_yolo_ros.report.join import Joiner
from ad_yolo_ros.report.run_log import RunLog
from ad_yolo_ros.report.verdict import FINISHED
from ad_yolo_ros.runner.ending import ending

HURRY_AT, DROP_IMAGES_AT = 30, 120
"""Frames waiting to be scored. Past the first the clean pass is skipped; past the second, images are let go."""


class AttackLogger(StageNode):
    def __init__(self) -> None:
        super().__init__("attack_logger")
        settings = self.settings
        self._folder = Path(settings.out) if settings.out else new_folder(None)
        self._log = RunLog(self._folder, settings, patch_of(settings), CleanPass(settings), "live")
        self._joiner = Joiner()
        self._joined: queue.Queue[Facts | None] = queue.Queue()
        self._last_frame = math.inf
        for topic in (topics.TRACE, topics.TRUTH):
            self.subscribe(String, topic, lambda m: self._joiner.add(from_json(m.data), time.monotonic()), EVERY)
        self.subscribe(
            Image, topics.CAMERA if decal_of(settings) is None else topics.CLEAN_TWIN, self._on_clean, RECENT
        )
        self.subscribe(Image, topics.ATTACKED, self._on_shown, RECENT)
        self.subscribe(CameraInfo, topics.CAMERA_INFO, self._on_info, RECENT)
        self.subscribe(UInt32, topics.FINISHED, self._on_finished, LATCHED)
        self.create_timer(0.1, lambda: self._hand_on(time.monotonic()))
        self._scoring = self.in_background(self._score)

    def finish(self) -> None:
        finished = self._joiner.last_frame >= self._last_frame
        self._hand_on(math.inf)
        self._joined.put(None)
        self._scoring.join()
        self.raise_fault()
        self._log.close(ending(self._folder) or (FINISHED if finished else "interrupted"))

    def _facts(self, message: Image | CameraInfo) -> Facts:
        return self._joiner.facts(messages.stamp_ns(message))

    def _on_clean(self, message: Image) -> None:
        self._facts(message).clean = convert.frame_of(message).image

    def _on_shown(self, message: Image) -> None:
        self._facts(message).shown = convert.frame_of(message).image

    def _on_info(self, message: CameraInfo) -> None:
        self._facts(message).camera = messages.intrinsics_of(message)

    def _on_finished(self, message: UInt32) -> None:
        self._last_frame = message.data

    def _hand_on(self, now_s: float) -> None:
        for facts in self._joiner.ready(now_s):
            if self._joined.qsize() > DROP_IMAGES_AT:
                facts.clean = facts.shown = None
            self._joined.put(facts)
            self._frames += 1
        if self._joiner.last_frame >= self._last_frame:
            stopping.set()

    def _score(self) -> None:
        give_way(10)
        while facts := self._joined.get():
            self._log.add(facts, hurry=self._joined.qsize() > HURRY_AT)


if __name__ == "__main__":
    spin(AttackLogger)
