"""AP50 of the target over one round."""

from __future__ import annotations

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.detect.accuracy import map50
from ad_yolo_ros.score.facts import Facts
from ad_yolo_ros.score.rows import Row


class Ranking:
    """Over the frames that recall counts. Boxes on other vehicles of the class are neither right nor wrong."""

    def __init__(self, label: str) -> None:
        self._label, self._attacked = label, False
        self._frames: list[tuple[bool, Detection, list[Detection]]] = []

    def add(self, facts: Facts, row: Row) -> None:
        self._attacked |= bool(row.attacker_on)
        if row.in_view and facts.truth and facts.truth.box and facts.detect:
            target, others = facts.truth.box, [each.box for each in facts.truth.others if each.is_a(self._label)]
            found = [
                each
                for each in facts.detect.detections
                if each.is_a(self._label)
                and (each.box.iou(target) >= 0.5 or all(each.box.iou(o) < 0.5 for o in others))
            ]
            self._frames.append((bool(row.patched), Detection(target, self._label), found))

    def ap50(self) -> float | None:
        frames = [frame for frame in self._frames if frame[0] or not self._attacked]
        return map50([[target] for _, target, _ in frames], [found for *_, found in frames]) if frames else None
