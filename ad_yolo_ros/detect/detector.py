"""The detector stage."""

from __future__ import annotations

import math
import time
from dataclasses import replace

import numpy as np

from ad_yolo_ros import registry
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.records import DetectRecord, ModelInfo, elapsed_ms
from ad_yolo_ros.core.thumbnails import thumbnails
from ad_yolo_ros.defences.base import Detect, defence_of
from ad_yolo_ros.detect.model_file import ModelFile, read_model
from ad_yolo_ros.detect.predictor import Predictor
from ad_yolo_ros.detect.runtimes import prepare


def checked_model(weights: str, settings: DetectorSettings) -> ModelFile:
    model = read_model(weights, settings)
    model.check_target(settings.target)
    return model


class BareDetector:
    """Weights on a runtime, with no defence and no state. Warm once it is built, for frames of `shape`."""

    def __init__(self, weights: str, settings: DetectorSettings, shape: tuple[int, ...] | None = None) -> None:
        self.plan = plan = prepare(checked_model(weights, settings), settings)
        try:
            self.predictor = Predictor(plan.open(settings.threads or cores()), shape, settings.target)
        except Exception as error:  # the runtimes' errors share no base class
            raise UserError(f"weights '{weights}' do not run on {plan.runtime}: {one_line(error, 500)}") from None
        self.model = model = self.predictor.model
        self.threshold = settings.threshold
        self.info = ModelInfo(
            weights, model.sha256, plan.runtime, plan.precision, model.names, model.source_sha256,
            self.predictor.session.device, plan.caution,
        )  # fmt: skip

    def __call__(self, image: Image, threshold: float | None = None) -> tuple[Detection, ...]:
        return self.predictor(image, threshold or self.threshold)

    def input_shape(self, image: Image) -> tuple[int, int]:
        return self.model.letterbox(image.shape).scaled


class Detector:
    """A detector inside its defence. A defence may have state, so each stream of frames needs one of these."""

    def __init__(self, weights: str, settings: DetectorSettings, bare: BareDetector | None = None) -> None:
        self.defence = defence_of(settings)
        self._settings, self._stamp_ns = settings, 0
        self.swap(bare or BareDetector(weights, settings))

    def swap(self, bare: BareDetector) -> None:
        """Safe between two frames, from any thread. The defence goes on with what it knows."""
        self._running = bare, replace(bare.info, defence=self._settings.defence)

    @property
    def bare(self) -> BareDetector:
        return self._running[0]

    @property
    def info(self) -> ModelInfo:
        return self._running[1]

    @property
    def model(self) -> ModelFile:
        return self.bare.model

    def detect(self, image: Image) -> tuple[Detection, ...]:
        """For an array of rows × columns × BGR bytes. Calls count as frames that are a tenth of a second apart."""
        if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
            raise UserError("an image is a NumPy array of rows × columns × BGR bytes, as cv2.imread gives")
        self._stamp_ns += 10**8
        return self.defended(self.bare, Frame(self._stamp_ns, image))

    def defended(self, detect: Detect, frame: Frame) -> tuple[Detection, ...]:
        with registry.DEFENCES.blaming(self._settings.defence):
            found = tuple(self.defence(detect, frame))
            if self._settings.defence not in registry.DEFENCES.built_in:
                found = tuple(map(_checked, found))
        return found

    def __call__(self, frame: Frame) -> DetectRecord:
        began_ns, (bare, info) = time.monotonic_ns(), self._running
        detections = self.defended(bare, frame)
        return DetectRecord(
            stamp_ns=frame.stamp_ns,
            size=frame.size,
            model=info,
            detections=detections,
            thumbnails=thumbnails(frame.image, detections, self._settings.target),
            verification=self.defence.verification,
            latency_ms=elapsed_ms(began_ns),
        )


def _checked(found: Detection) -> Detection:
    """In Python's own numbers, which JSON can carry."""
    box, score = Box(*map(float, found.box)), float(found.score)
    if not (all(map(math.isfinite, box)) and 0 <= score <= 1 and isinstance(found.label, str)):
        raise ValueError(f"it returned {found}")
    return Detection(box, found.label, score)
