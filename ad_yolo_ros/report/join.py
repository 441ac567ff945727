"""Joins what the nodes say about each frame, on its stamp."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from ad_yolo_ros.core.records import AttackRecord, ControlRecord, DetectRecord, Record, SourceRecord, TruthRecord
from ad_yolo_ros.metrics.facts import Facts

PATIENCE_S = 2.0


class Joiner:
    def __init__(self) -> None:
        self._open: dict[int, Facts] = {}
        self._announced: deque[tuple[int, float]] = deque()
        self._closed_ns = -1
        self.last_frame = 0
        """The number of the last frame that was handed on."""

    def facts(self, stamp_ns: int) -> Facts:
        """Where to note something about this frame. What comes too late goes nowhere."""
        return self._open.setdefault(stamp_ns, Facts()) if stamp_ns > self._closed_ns else Facts()

    def add(self, record: Record, now_s: float) -> None:
        facts = self.facts(record.stamp_ns)
        match record:
            case SourceRecord():
                facts.source = record
                self._announced.append((record.stamp_ns, now_s))
            case TruthRecord():
                facts.truth = record.truth
            case AttackRecord():
                facts.attack = record
            case DetectRecord():
                facts.detect = record
            case ControlRecord():
                facts.control = record

    def ready(self, now_s: float) -> Iterator[Facts]:
        """Every frame that the source announced, in order, once it is complete or has waited too long."""
        while self._announced:
            stamp_ns, since_s = self._announced[0]
            facts = self.facts(stamp_ns)
            if not facts.complete and now_s - since_s < PATIENCE_S:
                return
            self._announced.popleft()
            if facts.source:
                self._closed_ns, self.last_frame = stamp_ns, facts.source.frame
                self._open = {stamp: each for stamp, each in self._open.items() if stamp > stamp_ns}
                yield facts
