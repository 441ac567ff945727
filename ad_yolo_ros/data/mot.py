"""Truth in MOTChallenge text: `frame,id,x,y,w,h`, with frames from 1."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from ad_yolo_ros.core.boxes import Box, Detection, first_target
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Truth
from ad_yolo_ros.data.tables import number_table


class MotTruth:
    """The target is the id that a follower would start on, in the first frame that is asked for and has a box.

    Of MOTChallenge's further columns, a 0 in the seventh means "ignore", and the ninth is the visible share.
    """

    def __init__(self, path: Path, label: str, named: Box | None) -> None:
        self._label, self._named = label, named
        self._target: float | None = None
        self._frames: dict[int, dict[float, tuple[Box, float]]] = defaultdict(dict)
        for line, (frame, identity, x, y, width, height, *rest) in number_table(path, "frame,id,x,y,w,h"):
            if frame < 1 or frame % 1 or min(width, height) <= 0:
                raise UserError(f"'{path}' line {line}: frames count from 1, and w and h must be above 0")
            visible = rest[2] if len(rest) == 3 and 0 <= rest[2] <= 1 else 1.0
            entry = Box(x, y, x + width, y + height), 0.0 if rest and rest[0] == 0 else visible
            if self._frames[int(frame)].setdefault(identity, entry) != entry:
                raise UserError(
                    f"'{path}' line {line}: id {identity:g} has two boxes in frame {frame:g}; "
                    "give each vehicle its own id"
                )
        if not self._frames:
            raise UserError(f"truth '{path}' has no rows of frame,id,x,y,w,h")

    def at(self, frame: int, size: tuple[int, int]) -> Truth:
        vehicles = dict(self._frames.get(frame, {}))
        if self._target is None:
            identities = {box: identity for identity, (box, visible) in vehicles.items() if visible}
            start = first_target(identities, size, self._named)
            self._target = identities[start] if start else None
        box, visible = vehicles.pop(self._target, (None, 0.0)) if self._target is not None else (None, 0.0)
        inside = Box(0, 0, *size)
        others = tuple(Detection(other.intersection(inside), self._label) for other, _ in vehicles.values())
        return (
            Truth(box.intersection(inside), min(visible, box.covered_by(inside)), others)
            if box
            else Truth(None, 0.0, others)
        )
