"""Joins what the nodes say about each frame, on its stamp."""

from __future__ import annotations

from collections.abc import Iterator

from ad_yolo_ros.core.records import AttackRecord, ControlRecord, DetectRecord, Record, SourceRecord, TruthRecord
from ad_yolo_ros.score.facts import Facts

PATIENCE_S = 2.0


class Joiner:
    def __init__(self) -> None:
        self._open: dict[int, tuple[float, Facts]] = {}
        self._closed_ns = -1
        self.last_frame = 0
        """The number of the last frame that was handed on."""

    def facts(self, stamp_ns: int, now_s: float) -> Facts:
        """Where to note something about this frame. What comes too late goes nowhere."""
        return self._open.setdefault(stamp_ns, (now_s, Facts()))[1] if stamp_ns > self._closed_ns else Facts()

    def add(self, record: Record, now_s: float) -> None:
        facts = self.facts(record.stamp_ns, now_s)
        match record:
            case SourceRecord():
                facts.source = record
            case TruthRecord():
                facts.truth = record.truth
            case AttackRecord():
                facts.attack = record
            case DetectRecord():
                facts.detect = record
            case ControlRecord():
                facts.control = record

    def ready(self, now_s: float) -> Iterator[Facts]:
        """Frames in order, each once it is complete or has waited too long."""
        for stamp_ns in sorted(self._open):
            since_s, facts = self._open[stamp_ns]
            if not facts.complete and now_s - since_s < PATIENCE_S:
                return
            del self._open[stamp_ns]
            self._closed_ns = stamp_ns
            if facts.source:
                self.last_frame = facts.source.frame
                yield facts
