"""Plays a recording at its own pace. It never drives."""

from __future__ import annotations

import time
from pathlib import Path

from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.loop.ending import note_ending
from ad_yolo_ros.nodes.base import spin, stopping
from ad_yolo_ros.nodes.source import SourceNode

LONGEST_PAUSE_S = 2.0


class FilePlayer(SourceNode):
    def __init__(self) -> None:
        super().__init__("file_player")
        self._thread = self.in_background(self._play)

    def finish(self) -> None:
        self._thread.join(3.0)

    def _play(self) -> None:
        recording = Recording(self.settings)
        self.wait_for_everyone()
        due_s, last_ns = time.monotonic(), None
        for number, shot in recording:
            due_s += 0 if last_ns is None else min((shot.frame.stamp_ns - last_ns) / 1e9, LONGEST_PAUSE_S)
            last_ns = shot.frame.stamp_ns
            if stopping.wait(max(0.0, due_s - time.monotonic())):
                return
            self.publish_shot(shot, number=number)
        for fault in recording.faults if self.settings.out else ():
            note_ending(Path(self.settings.out), fault)
        self.end_run()


if __name__ == "__main__":
    spin(FilePlayer)
