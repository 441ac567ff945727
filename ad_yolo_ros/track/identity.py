"""Which box is the target. Every vehicle gets a track, so that a neighbour is never taken for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ad_yolo_ros.core.boxes import Box, first_target
from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.core.records import TrackState
from ad_yolo_ros.core.thumbnails import thumbnail_pixels
from ad_yolo_ros.track.appearance import NOT_ANOTHER, SAME, Appearance
from ad_yolo_ros.track.cue import PatchCue, patch_on

MEMORY_S = 2.0
"""How long a track that is not seen goes on at its last velocity."""
RESTART_GAP_S = 1.5
MAX_COST = 1.0
HITS_TO_TRUST = 3
WIDTH_MEMORY_S = 4.0
WHOLE = 0.8
"""A box with this share of the target's width is no piece."""


def _cost(expected: Box, seen: Box) -> float:
    """The shift of the centre in box sizes, plus the change of size."""
    (x0, y0), (x1, y1) = expected.centre, seen.centre
    shift = math.hypot((x1 - x0) / max(expected.width, seen.width), (y1 - y0) / max(expected.height, seen.height))
    return shift + (abs(math.log(seen.width / expected.width)) + abs(math.log(seen.height / expected.height))) / 2


class _Track:
    def __init__(self, box: Box, time_s: float) -> None:
        self.first_box, self.born_s = box, time_s
        self.box, self.seen_s = box, time_s
        self.hits = 1
        self.crowded = False
        self.alike = 0
        """In how many frames in a row it has looked like a lost target."""
        self.widest = box.width
        """Of late. It fades, and outlasts the frames in which only a piece is seen."""
        self.whole = box
        """The last box that was not just a piece."""
        self._anchor, self._anchor_s = box, time_s
        self._velocity: Floats = np.zeros(2)

    def expected(self, time_s: float) -> Box:
        x, y = (self._anchor.centre + self._velocity * min(time_s - self._anchor_s, MEMORY_S)).tolist()
        return Box.around(x, y, self._anchor.width, self._anchor.height)

    def vanished_at(self, box: Box) -> bool:
        """A patch can leave only a piece of a vehicle to be seen, before it vanishes or as it shows again."""
        is_piece = box.covered_by(self.whole) >= 0.4 and 0.7 < box.height / self.whole.height < 1.4
        was_piece = self.box.covered_by(box) >= 0.8
        return is_piece or was_piece or min(_cost(self.box, box), _cost(self.whole, box)) < MAX_COST

    def rescale(self, *gains: float) -> None:
        self.first_box, self.box, self.whole, self._anchor = (
            box.scaled(*gains) for box in (self.first_box, self.box, self.whole, self._anchor)
        )
        self._velocity, self.widest = self._velocity * gains, self.widest * gains[0]

    def update(self, box: Box, time_s: float, crowded: bool) -> None:
        expected = self.expected(time_s)
        if box.area > 2 * self.box.area:  # no vehicle grows so fast: this was a piece, and the whole shows only now
            self.first_box, self.born_s = box, time_s
        self.widest = max(box.width, self.widest * math.exp((self.seen_s - time_s) / WIDTH_MEMORY_S))
        self.box, self.seen_s, self.crowded = box, time_s, crowded
        self.whole = box if box.width >= WHOLE * self.widest else self.whole
        self.hits += 1
        # Where vehicles overlap, a box may be a part of one or the union of two, and says little about motion.
        if crowded and self.hits > HITS_TO_TRUST and expected.iou(box) < 0.8 and time_s - self._anchor_s < 0.5:
            return
        gain = max(1 / (self.hits - 1), 0.15 if crowded else 0.4)
        self._velocity = self._velocity + gain * np.subtract(box.centre, expected.centre) / max(
            time_s - self._anchor_s, 1e-3
        )
        self._anchor, self._anchor_s = box, time_s


class TargetTracker:
    """With `moves_on`, a lost target is given up for the next vehicle, as suits a recording of passing traffic.

    With `restarts`, it starts over after a gap in the frames: a simulator that has restarted shows a new round.

    With `mends`, boxes that are pieces of the target count as one. A patch can cut a car in two.

    Given thumbnails, it learns how the target looks, and takes no box for it that looks otherwise.
    """

    def __init__(
        self,
        coast_s: float,
        named: Box | None = None,
        moves_on: bool = False,
        restarts: bool = False,
        mends: bool = False,
    ) -> None:
        self._coast_s, self._named, self._moves_on, self._mends = coast_s, named, moves_on, mends
        self._restarts, self._first_named, self._last_s = restarts, named, math.inf
        self._tracks: list[_Track] = []
        self._target: _Track | None = None
        self._cue = PatchCue()
        self._appearance = Appearance()
        self._thumbnails: Mapping[Box, str] = {}
        self._first_ns: int | None = None
        self._size: tuple[int, int] | None = None

    def update(
        self,
        boxes: Sequence[Box],
        size: tuple[int, int],
        stamp_ns: int,
        patches: Sequence[Box] = (),
        thumbnails: Mapping[Box, str] | None = None,
        stands_there: Callable[[Box], bool] = lambda _: False,
        verified: Box | None = None,
    ) -> tuple[TrackState, Box | None]:
        """`stands_there` says whether a box is on the ground where the target vanished, though the camera has moved.

        A `verified` box is the target, and any other that lies on it is a piece or a patch's doing.
        """
        self._first_ns = stamp_ns if self._first_ns is None else self._first_ns
        time_s = (stamp_ns - self._first_ns) / 1e9  # counted from the epoch, its rounding would differ between runs
        if self._restarts and time_s - self._last_s > RESTART_GAP_S:
            self._tracks, self._target, self._named = [], None, self._first_named
        if self._size and size != self._size:  # the camera has changed its resolution
            for track in {*self._tracks, *filter(None, [self._target])}:
                track.rescale(size[0] / self._size[0], size[1] / self._size[1])
            self._cue = PatchCue()
        before_s, self._last_s, self._size, self._thumbnails = self._last_s, time_s, size, thumbnails or {}
        self._tracks = [track for track in self._tracks if time_s - track.seen_s <= MEMORY_S]
        sound = [box for box in boxes if all(map(math.isfinite, box)) and box.area > 0]
        if verified:
            self._hold(verified, sound, time_s, before_s)
        else:
            self._match(self._mended(sound, time_s) if self._mends else sound, time_s, before_s)
        visible = {track.box: track for track in self._tracks if track.seen_s == time_s}
        if self._target and time_s - self._target.seen_s > self._coast_s + 1e-6:
            tracks = list(visible.values())
            self._target = None if self._moves_on else self._found_again(self._target, tracks, stands_there)
        if self._target is None:
            start = first_target(visible, size, self._named)
            if start is None:
                return "searching", None
            self._target, self._named, self._appearance = visible[start], None, Appearance()
        unseen_s = time_s - self._target.seen_s
        if unseen_s > self._coast_s + 1e-6:
            return "lost", None
        box = self._target.expected(time_s) if unseen_s else self._target.box
        others = [other for other, track in visible.items() if track is not self._target]
        patch = patch_on(box, [each for each in patches if all(map(math.isfinite, each))], others)
        if unseen_s == 0:
            self._cue.detected(box, patch, time_s)
            pixels = thumbnail_pixels(self._thumbnails.get(box, ""))
            if pixels is not None and not (self._target.crowded and self._appearance):
                self._appearance.learn(pixels, time_s)
            return "locked", box
        if implied := self._cue.implied(box, patch, time_s):
            self._target.update(implied, time_s, crowded=False)
            return "cued", implied
        return "coasting", box

    def take_up(self, box: Box) -> None:
        """Makes one of the boxes of the last update the target, for a caller that knows more than boxes."""
        self._target = next((track for track in reversed(self._tracks) if track.box == box), self._target)

    def _hold(self, verified: Box, boxes: list[Box], time_s: float, before_s: float) -> None:
        if self._target is None or _cost(self._target.box, verified) >= MAX_COST:
            self._target, self._named, self._appearance = _Track(verified, time_s), None, Appearance()
        else:
            self._target.update(verified, time_s, crowded=False)
        self._tracks = [track for track in self._tracks if track is not self._target]
        apart = [box for box in boxes if max(box.covered_by(verified), verified.covered_by(box)) < 0.6]
        self._match(apart, time_s, before_s)
        self._tracks.append(self._target)

    def _mended(self, boxes: list[Box], time_s: float) -> list[Box]:
        """A piece is as tall as the target, lies where it could, and is not a vehicle that has been seen beside it."""
        target = self._target
        if target is None or time_s - target.seen_s > self._coast_s:
            return boxes
        expected = target.expected(time_s)
        room = Box.around(*expected.centre, 2.2 * target.widest - expected.width, 1.4 * expected.height)
        others = [t.expected(time_s) for t in self._tracks if t is not target and t.hits >= HITS_TO_TRUST]
        pieces = [
            box
            for box in boxes
            if box.covered_by(room) >= 0.8 and box._replace(x1=expected.x1, x2=expected.x2).iou(expected) >= 0.55
            if all(box.iou(other) <= max(0.4, box.iou(expected)) for other in others)
        ]
        # Beside a box that is the whole target, another is a vehicle that comes out from behind it.
        if len(pieces) < 2 or any(box.width >= WHOLE * target.widest and box.iou(expected) >= 0.7 for box in pieces):
            return boxes
        x1, y1, x2, y2 = zip(*pieces, strict=True)
        whole = Box(min(x1), min(y1), max(x2), max(y2))
        return [whole, *(box for box in boxes if box not in pieces)] if whole.width <= 1.35 * target.widest else boxes

    def _match(self, boxes: list[Box], time_s: float, before_s: float) -> None:
        expected = [track.expected(time_s) for track in self._tracks]
        pairs = sorted(
            # A young track is often a second box on a known vehicle, so the older one chooses first.
            (cost + 0.3 * (track.hits < HITS_TO_TRUST) - 0.1 * (track is self._target), t, b)
            for t, track in enumerate(self._tracks)
            for b, box in enumerate(boxes)
            if (cost := min(_cost(expected[t], box), _cost(track.box, box) + 0.3)) < MAX_COST
        )
        established = [t for t, track in enumerate(self._tracks) if track.hits >= HITS_TO_TRUST]
        taken: dict[int, int] = {}
        for _, t, b in pairs:
            if t in taken or b in taken.values():
                continue
            track, box = self._tracks[t], boxes[b]
            crowded = any(other != t and expected[other].iou(box) > 0.15 for other in established)
            if track is not self._target or self._goes_on_as(track, box, time_s, before_s, crowded):
                taken[t] = b
                track.update(box, time_s, crowded)
        # A detector may put several boxes on one vehicle. As tracks, they would take its box by turns.
        claimed = [boxes[b] for b in taken.values()]
        for box in (box for b, box in enumerate(boxes) if b not in taken.values()):
            if not any(
                box.iou(other) > 0.25 and max(box.covered_by(other), other.covered_by(box)) > 0.5 for other in claimed
            ):
                self._tracks.append(_Track(box, time_s))
                claimed.append(box)

    def _goes_on_as(self, target: _Track, box: Box, time_s: float, before_s: float, crowded: bool) -> bool:
        """Whether a box that lies where the target could may be taken for it. `before_s` is the last frame's time."""
        if time_s - target.seen_s > self._coast_s + 1e-6:
            return self._looks_the_same(box)
        pixels = thumbnail_pixels(self._thumbnails.get(box, ""))
        if pixels is None or not self._appearance:
            return True
        # Where vehicles overlap, the target's own box shows some of the other.
        in_doubt = target.seen_s < before_s or (not crowded and self._appearance.jumps_to(pixels))
        return not in_doubt or self._appearance.fits(pixels, box, NOT_ANOTHER)

    def _looks_the_same(self, box: Box) -> bool:
        if not self._thumbnails and not self._appearance:  # the caller has only boxes
            return True
        pixels = thumbnail_pixels(self._thumbnails.get(box, ""))
        return pixels is not None and self._appearance.fits(pixels, box, SAME)

    def _found_again(self, lost: _Track, visible: list[_Track], stands_there: Callable[[Box], bool]) -> _Track:
        """Only a vehicle that first showed after the target vanished, where it vanished, and that looks like it."""
        near = [t for t in visible if t.born_s > lost.seen_s and (lost.vanished_at(t.first_box) or stands_there(t.box))]
        for track in near:
            track.alike = track.alike + 1 if self._looks_the_same(track.box) else 0
        return min(
            (track for track in near if track.alike >= HITS_TO_TRUST),
            key=lambda track: _cost(lost.box, track.first_box),
            default=lost,
        )
