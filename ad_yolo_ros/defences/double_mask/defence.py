"""`defence:=double-mask`: follows one target by the verifier's answers, and puts its box among the detector's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import MATCH_IOU, Box, Detection, first_target
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.core.records import Verification
from ad_yolo_ros.core.thumbnails import MOST, thumbnail
from ad_yolo_ros.defences.base import Defence, Detect
from ad_yolo_ros.defences.double_mask.motion import Motion
from ad_yolo_ros.defences.double_mask.search import Search, hinted, sweep
from ad_yolo_ros.defences.double_mask.verifier import Answers, Verifier
from ad_yolo_ros.defences.network import network_file
from ad_yolo_ros.track.identity import RESTART_GAP_S, TargetTracker

if TYPE_CHECKING:
    from ad_yolo_ros.defences.double_mask.adversary import Adversary

AGREED_IOU = 0.7
"""With the defence's own track, from which the detector's box is the one reported."""
FAINT_SCORE = 0.02
HOLD_S = 0.3
"""For this long after its last verified frame, the prior stands. After that, the target must also look the same."""
RETURN_S, OPENING_S = 3.0, 2.0
"""How long it looks where the target vanished; and how long a first lock gives way to one nearer the centre."""
PROBES = 5
RIVAL_SHARE = 0.1
"""Of the held box's area. A faint box that is smaller is far traffic, and no hidden target."""
BELIEF_S, FULL_BELIEF, LEAST_BELIEF = 0.25, 5.0, 2.7
"""Much of a real background gets a faint yes. So a box that the detector lacks needs a mean `confidence` of late."""


class DoubleMask(Defence):
    _motion: Motion | None
    _locked_s: float
    _belief: float

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self._verifier = Verifier(self.weights_file(settings), settings)
        self._ask = partial(self._verifier, ratio=settings.guard_ratio)
        self._size: tuple[int, int] | None = None
        self._last_ns = 0
        self._start_over()

    @classmethod
    def weights_file(cls, settings: DetectorSettings) -> Path:
        return network_file(settings, "verifier.onnx")

    def __call__(self, detect: Detect, frame: Frame) -> Sequence[Detection]:
        time_s, settings = self._tick(frame), self.settings
        opening = self._motion is None or (time_s - self._locked_s < OPENING_S and not settings.named_box)
        faint = detect(frame.image, min(FAINT_SCORE, settings.threshold)) if opening else detect(frame.image)
        found = [each for each in faint if each.score >= settings.threshold]
        sure = [each.box for each in found if each.is_a(settings.target)]
        held = self._motion if self._belief >= LEAST_BELIEF else None
        prior = held.prior(time_s) if held and time_s - held.seen_s <= HOLD_S + 1e-6 else None
        answers = self._ask(frame.image, prior) if prior else None
        if answers is None or answers.presence <= 0:
            answers = self._regained(frame, sure, time_s) if self._motion else self._first(frame, faint, sure, time_s)
        elif opening and (nearer := self._nearer(frame, faint, sure, answers.estimate, time_s)):
            self._to_centre += np.subtract(answers.estimate.centre, nearer.estimate.centre)
            answers, prior, self._motion = nearer, None, None
        if answers is None:
            self.verification = Verification(prior=prior)
            return found
        return self._verified(frame, answers, found, prior, time_s)

    def certify(self, image: Image, prior: Box, target: Box) -> bool:
        frame = Box(0, 0, image.shape[1], image.shape[0])
        return self._ask(image, prior).certify(target, self.settings.guard_ratio, frame)

    def adversary(self) -> Adversary:
        from ad_yolo_ros.defences.double_mask.adversary import Adversary

        return Adversary(self.weights_file(self.settings), self.settings.guard_ratio)

    def next_prior(self) -> Box | None:
        """For a frame that comes as long after the last as that came after the one before."""
        return self._motion.prior(self._time_s + self._step_s) if self._motion else None

    def _start_over(self) -> None:
        self._motion = None
        self._belief, self._to_centre = FULL_BELIEF, np.zeros(2)
        self._search = Search(self._ask)
        self._tracker = TargetTracker(HOLD_S)
        self._label, self._time_s, self._step_s, self._locked_s = self.settings.target_class, 0.0, 0.0, math.inf

    def _tick(self, frame: Frame) -> float:
        """Another size of frame, or a simulator that has restarted, is a new scene."""
        step_s = (frame.stamp_ns - self._last_ns) / 1e9
        if frame.size != self._size or (step_s > RESTART_GAP_S and self.settings.source_kind == "airsim"):
            self._start_over()
        else:
            self._step_s = max(step_s, 1e-3)
            self._time_s += self._step_s
        self._size, self._last_ns = frame.size, frame.stamp_ns
        return self._time_s

    def _first(self, frame: Frame, faint: Sequence[Detection], sure: list[Box], time_s: float) -> Answers | None:
        if named := self.settings.named_box:
            seeds = [first_target(sure, frame.size, named) or named]
            return self._search(frame.image, seeds, seeds, PROBES, time_s)
        seeds = sorted(hinted(faint, self.settings.guard_ratio), key=lambda box: _off_centre(box, frame))
        nearest = first_target(sure, frame.size)
        is_early = time_s < RETURN_S
        seeds = [*filter(None, [nearest]), *seeds, *sweep(frame.size) * is_early]
        answers = self._search(frame.image, seeds, sure, PROBES if is_early else 2, time_s)
        return answers and self._search.whole(frame.image, answers)

    def _nearer(
        self, frame: Frame, faint: Sequence[Detection], sure: list[Box], held: Box, time_s: float
    ) -> Answers | None:
        """A patch that is there from the start hides the target, and the first lock may be on its neighbour.

        The camera has turned since, so what counts is the spot that was then the picture's centre.
        """
        spot = held.moved(*self._to_centre).centre
        if held.x1 < spot[0] < held.x2 and held.y1 < spot[1] < held.y2:
            return None

        def is_nearer(box: Box) -> bool:
            apart = max(box.covered_by(held), held.covered_by(box)) < 0.5 and box.area > RIVAL_SHARE * held.area
            return apart and math.dist(box.centre, spot) < 0.8 * math.dist(held.centre, spot)

        others = hinted((each for each in faint if each.box not in sure), self.settings.guard_ratio)
        seeds = sorted(filter(is_nearer, others), key=lambda box: math.dist(box.centre, spot))
        answers = self._search(frame.image, seeds, [], PROBES - 1, time_s)
        return self._search.whole(frame.image, answers) if answers and is_nearer(answers.estimate) else None

    def _regained(self, frame: Frame, sure: list[Box], time_s: float) -> Answers | None:
        """Only the same vehicle: by the follower's own rules if the detector sees it, and else by place and texture."""
        assert self._motion
        looks = {box: thumbnail(frame.image, box) for box in sure[:MOST]}
        state, box = self._tracker.update(sure, frame.size, frame.stamp_ns, thumbnails=looks)
        if state == "locked" and box:
            answers = self._search(frame.image, [box], [box], 2, time_s)
        elif HOLD_S < time_s - self._motion.seen_s < RETURN_S:
            answers = Search(self._ask)(frame.image, [self._motion.prior(time_s)], [], 2, time_s)
            unseen = answers and all(answers.estimate.iou(each) < MATCH_IOU for each in sure)
            answers = answers if unseen and answers and self._motion.recognises(frame.image, answers) else None
        else:
            answers = None
        if answers:
            self._motion = Motion(frame.image, answers.estimate, time_s)
        return answers

    def _verified(
        self, frame: Frame, answers: Answers, found: list[Detection], prior: Box | None, time_s: float
    ) -> list[Detection]:
        own, picture = answers.box(), Box(0, 0, *frame.size)
        targets = [each for each in found if each.is_a(self.settings.target)]
        match = max(targets, key=lambda each: each.box.iou(answers.prior), default=None)
        holds = True
        if self._motion is None:
            start = match.box if match and match.box.iou(own) >= AGREED_IOU else own
            self._motion = Motion(frame.image, start, time_s)
            if time_s < self._locked_s:
                self._locked_s, self._to_centre = time_s, np.subtract(picture.centre, start.centre)
        elif self._motion.seen_s < time_s:
            holds = self._motion.update(frame.image, answers, time_s, match.box if match else None)
        own = self._motion.box.intersection(picture)
        same = [each for each in targets if each.box.iou(own) >= MATCH_IOU]
        match = max(same, key=lambda each: each.box.iou(own), default=None)
        box = answers.box(match.box if match and match.box.iou(own) >= AGREED_IOU else own).intersection(picture)
        if min(box.width, box.height) < 2:
            self.verification = Verification(prior=prior)
            return found
        sign = FULL_BELIEF if match else min(answers.confidence, FULL_BELIEF) * holds
        self._belief = sign if prior is None else sign + (self._belief - sign) * math.exp(-self._step_s / BELIEF_S)
        self._label = match.label if match else self._label
        rest, look = [each for each in found if each not in same], thumbnail(frame.image, box)
        others = [each.box for each in rest if each.is_a(self.settings.target)]
        self._tracker.update(others, frame.size, frame.stamp_ns, thumbnails={box: look}, verified=box)
        self.verification = Verification(box, prior, disagrees=match is None)
        score = max(self.settings.threshold, match.score if match else 1 / (1 + math.exp(-answers.presence)))
        return [Detection(box, self._label, score), *rest]


def _off_centre(box: Box, frame: Frame) -> float:
    return math.dist(box.centre, (frame.size[0] / 2, frame.size[1] / 2))
