"""Looks for a target that the detector may not see, with a few of the verifier's answers in each frame."""

from __future__ import annotations

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.frames import MIN_SIDE_PX, Image
from ad_yolo_ros.defences.double_mask.verifier import Answers

SURE, SURE_UNAIDED = 0.0, 4.0
"""The least `confidence` for a lock: on a box that the detector has too, and on any other."""
SETTLED_IOU, MOST_TRIES, FORGET_S = 0.8, 7, 1.0
ASPECTS, LONGEST = (1.3, 2.1), 2.6
WHOLE_TRIES, WHOLE_GROWTH, WHOLE_IOU, WHOLE_LEAD = 4, 1.4, 0.87, 1.0
"""A larger box takes the lock if it settles, has this much more area, and leads by this much `confidence`."""


class Search:
    def __init__(self, ask: Callable[[Image, Box], Answers]) -> None:
        self._ask = ask
        self._open: tuple[Box, Box, int] | None = None
        """A seed, where its box has got to, and in how many tries."""
        self._tried: deque[tuple[float, Box]] = deque(maxlen=200)

    def __call__(
        self, image: Image, seeds: Iterable[Box], sure: Sequence[Box], probes: int, time_s: float
    ) -> Answers | None:
        """Moves each seed onto whatever the verifier sees there. One that has led nowhere waits its turn."""
        waiting = [box for tried_s, box in self._tried if time_s - tried_s < FORGET_S]
        fresh = (seed for seed in seeds if seed in sure or all(seed.iou(box) < 0.6 for box in waiting))
        for _ in range(probes):
            if self._open is None and (first := next(fresh, None)):
                self._open = first, first, 0
            if self._open is None:
                break
            (seed, prior, tries), self._open = self._open, None
            answers = self._ask(image, prior)
            box = answers.estimate
            if answers.presence > 0 and min(box.width, box.height) >= MIN_SIDE_PX / 2:
                aided = any(box.iou(each) >= 0.7 for each in sure)
                settled = box.iou(prior) >= SETTLED_IOU or (aided and not tries)
                if settled and answers.confidence > (SURE if aided else SURE_UNAIDED):
                    return answers
                if tries + 1 < MOST_TRIES and box.iou(prior) < 0.93:
                    self._open = seed, box, tries + 1
                    continue
            self._tried.append((time_s, seed))
            waiting.append(seed)
        return None

    def whole(self, image: Image, answers: Answers) -> Answers:
        """A patch can leave a part of a vehicle that looks like all of it. So a first lock also tries larger boxes."""
        piece, found = answers.estimate, [answers]
        length, top = max(LONGEST * piece.height, 1.6 * piece.width), piece.y2 - 1.2 * piece.height
        room = piece.width / 4
        guesses = {
            Box(piece.x1, top, piece.x1 + length, piece.y2): WHOLE_LEAD,
            Box(piece.x2 - length, top, piece.x2, piece.y2): WHOLE_LEAD,
            piece._replace(x1=piece.x1 - room, y1=piece.y2 - 1.6 * piece.height, x2=piece.x2 + room): WHOLE_LEAD,
        }
        if piece.width > 1.7 * piece.height:  # the strip under a patch on a car's back looks much like a car's side
            guesses[piece._replace(y1=piece.y2 - 0.85 * piece.width)] = 0.0
        for prior, lead in guesses.items():
            for _ in range(WHOLE_TRIES):
                other = self._ask(image, prior)
                box = other.estimate
                if other.presence <= 0 or box.area < WHOLE_GROWTH * piece.area or piece.covered_by(box) < 0.7:
                    break
                if box.iou(prior) >= WHOLE_IOU:
                    found += [other] * (other.confidence > max(SURE_UNAIDED, answers.confidence + lead))
                    break
                prior = box
        return max(found, key=lambda each: each.estimate.area)


def hinted(found: Iterable[Detection], ratio: float) -> Iterator[Box]:
    """A patch may leave a faint box, one of another class, a piece of the target, or a box on the patch itself."""
    for each in found:
        box = each.box
        if each.is_a(PATCH_CLASS):
            side = math.sqrt(box.area / ratio)
            yield from (Box.around(*box.centre, side * aspect**0.5, side / aspect**0.5) for aspect in ASPECTS)
        elif min(box.width, box.height) >= MIN_SIDE_PX:
            yield box


@functools.lru_cache(maxsize=4)
def sweep(size: tuple[int, int]) -> list[Box]:
    """Boxes of several sizes around the middle of the picture, the nearest first."""
    places = [
        (
            math.hypot(across, down),
            Box.around(size[0] / 2 + 0.6 * across * width, size[1] / 2 + 0.45 * down * width, width, width / 1.4),
        )
        for width in (share * max(size) for share in (0.17, 0.27, 0.42, 0.11))
        for across, down in itertools.product((0, -1, 1), (0, -1, 1, -2))
    ]
    frame = Box(0, 0, *size)
    return [
        box
        for _, box in sorted(places, key=lambda place: place[0])
        if box.covered_by(frame) > 0.9 and box.height >= MIN_SIDE_PX
    ]
