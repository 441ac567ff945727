"""AP50 of the target over one round."""

from __future__ import annotations

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.metrics.average_precision import map50
from ad_yolo_ros.metrics.facts import Facts
from ad_yolo_ros.metrics.rows import Row


class Ranking:
    """Over the frames that recall counts. Boxes on other vehicles of the class are neither right nor wrong."""

    def __init__(self, label: str, threat_named: bool = False) -> None:
        self._label, self._counts = label, not threat_named
        self._targets: list[list[Detection]] = []
        self._found: list[list[Detection]] = []

    def add(self, facts: Facts, row: Row) -> None:
        self._counts |= bool(row.attacker_on)
        if self._counts and row.in_view and facts.truth and facts.truth.box and facts.detect:
            target, others = facts.truth.box, [each.box for each in facts.truth.others if each.is_a(self._label)]
            found = [
                Detection(each.box, self._label, each.score)  # several classes rank as one
                for each in facts.detect.detections
                if each.is_a(self._label)
                and (each.box.iou(target) >= 0.5 or all(each.box.iou(o) < 0.5 for o in others))
            ]
            self._targets.append([Detection(target, self._label)])
            self._found.append(found)

    def ap50(self) -> float | None:
        return map50(self._targets, self._found) if self._targets else None
