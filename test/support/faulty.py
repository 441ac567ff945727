"""Plug-ins that go wrong, each from its `FROM_FRAME`th frame on."""

import math
import os
from dataclasses import replace

import numpy as np

from ad_yolo_ros import Attack, Box, Command, Controller, ControlRecord, Defence, Detection

FROM_FRAME = int(os.environ.get("FAULT_FROM_FRAME", "2"))


class _Counting:
    calls = 0

    def is_due(self):
        self.calls += 1
        return self.calls >= FROM_FRAME


class RaisingDefence(_Counting, Defence):
    def __call__(self, detect, frame):
        return 1 / 0 if self.is_due() else detect(frame.image)


class EndlessBox(_Counting, Defence):
    def __call__(self, detect, frame):
        return [Detection(Box(0, 0, math.inf, 9), "car")] * self.is_due()


class NoAnswer(Defence):
    def __call__(self, detect, frame):
        return None


class WrongShape(Attack):
    def __call__(self, given):
        return np.zeros((3, 3))


class DrawsOnTheFrame(Attack):
    bound = "patch"

    def __call__(self, given):
        given.image[:] = 0
        return given.image


class Greedy(Attack):
    def __call__(self, given):
        return np.full(given.image.shape, 1000.0)


class NanController(_Counting, Controller):
    def __call__(self, seen, camera):
        record = ControlRecord(stamp_ns=seen.stamp_ns, state="locked", box=None, range_m=None, command=Command(1.0))
        return replace(record, command=Command(math.nan)) if self.is_due() else record


class Remembers(Defence):
    """It sees nothing more once it has been shown a grey square."""

    blind = False

    def __call__(self, detect, frame):
        self.blind |= (frame.image == 128).all(axis=2).sum() > 500
        return () if self.blind else detect(frame.image)
