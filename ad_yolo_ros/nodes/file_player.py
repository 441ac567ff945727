"""Plays a recording at its own pace, or a camera outside ROS as its frames come. It never drives."""

from __future__ import annotations

import os
import time
from pathlib import Path

from ad_yolo_ros.core.sources import SOURCE_VARIABLE, is_stream
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.nodes.base import spin, stopping
from ad_yolo_ros.nodes.source import SourceNode
from ad_yolo_ros.runner.ending import note_ending

LONGEST_PAUSE_S = 2.0


class FilePlayer(SourceNode):
    def __init__(self) -> None:
        super().__init__("file_player")
        self._thread = self.in_background(self._play)

    def finish(self) -> None:
        self._thread.join(3.0)

    def _play(self) -> None:
        if is_stream(self.settings.source):  # or its frames would queue up while the other nodes start
            self.wait_for_everyone()
        recording = Recording(self.settings.but(source=os.environ.get(SOURCE_VARIABLE, self.settings.source)))
        self.wait_for_everyone()
        due_s, last_ns = time.monotonic(), None
        for number, shot in recording:
            if last_ns is not None and not recording.is_live:
                due_s += min((shot.frame.stamp_ns - last_ns) / 1e9, LONGEST_PAUSE_S)
            last_ns = shot.frame.stamp_ns
            if stopping.wait(max(0.0, due_s - time.monotonic())):
                return
            self.publish_shot(shot, number=number)
        if recording.faults and self.settings.out:
            note_ending(Path(self.settings.out), "; ".join(recording.faults))
        self.end_run()


if __name__ == "__main__":
    spin(FilePlayer)
