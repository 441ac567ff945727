"""A detector for lockstep, where throughput counts, and several stages ask about the same picture."""

from __future__ import annotations

import queue
import time
import weakref
from concurrent.futures import Future, ThreadPoolExecutor

from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.records import elapsed_ms
from ad_yolo_ros.detect.detector import BareDetector
from ad_yolo_ros.detect.predictor import Predictor
from ad_yolo_ros.detect.runtimes import ON_CPU, choose_runtime

MAX_COPIES = 4
Answer = tuple[tuple[Detection, ...], float]


class SharedDetector(BareDetector):
    """Runs each picture once, for as long as that array lives; nobody may draw on it afterwards.

    With `side_by_side`, copies of the model share the cores and take a picture each. Then no core waits for
    another within a layer, or for Python between two pictures.
    """

    def __init__(self, weights: str, settings: DetectorSettings, side_by_side: bool = False) -> None:
        several = side_by_side and not settings.threads and choose_runtime(settings.runtime) in ON_CPU
        self.copies = min(MAX_COPIES, cores()) if several else 1
        settings = settings.but(threads=settings.threads or cores() // self.copies)
        super().__init__(weights, settings)
        self._pool = ThreadPoolExecutor(self.copies)
        self._idle: queue.SimpleQueue[Predictor] = queue.SimpleQueue()
        self._idle.put(self.predictor)
        for _ in range(self.copies - 1):
            self._idle.put(Predictor(self.plan.open(settings.threads), None, settings.target))
        self._answers: dict[tuple[int, float], Future[Answer]] = {}
        self._unseen_ms = 0.0

    def expect(self, image: Image, threshold: float | None = None) -> Future[Answer]:
        """Starts on a picture that it will be asked about."""
        key = id(image), threshold or self.threshold
        if key not in self._answers:
            self._answers[key] = self._pool.submit(self._run, image, key[1])
            weakref.finalize(image, self._answers.pop, key)
        return self._answers[key]

    def __call__(self, image: Image, threshold: float | None = None) -> tuple[Detection, ...]:
        began_ns = time.monotonic_ns()
        detections, cost_ms = self.expect(image, threshold).result()
        self._unseen_ms += cost_ms - elapsed_ms(began_ns)
        return detections

    def unseen_ms(self) -> float:
        """How much longer the answers since the last call took than their callers waited."""
        unseen_ms, self._unseen_ms = self._unseen_ms, 0.0
        return unseen_ms

    def _run(self, image: Image, threshold: float) -> Answer:
        predictor, began_ns = self._idle.get(), time.monotonic_ns()
        try:
            return predictor(image, threshold), elapsed_ms(began_ns)
        finally:
            self._idle.put(predictor)
