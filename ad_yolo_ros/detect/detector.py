"""The detector stage."""

from __future__ import annotations

import os
import time

import numpy as np

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.core.records import DetectRecord, ModelInfo, elapsed_ms
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.decode import decode, layout_of
from ad_yolo_ros.detect.model_file import ModelFile, read_model
from ad_yolo_ros.detect.runtimes import choose_runtime, open_session


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def checked_model(weights: str, settings: Settings) -> ModelFile:
    """Weights that have the target's class and, if they are to drive a real vehicle, may."""
    model = read_model(weights)
    model.class_index(settings.target)
    drives_robot = settings.source_kind == "topic" and settings.drive
    if drives_robot and model.knows_only_simulator and not settings.drive_on_sim_weights:
        raise UserError(
            f"weights '{weights}' know only a simulator; to drive on them anyway, add drive_on_sim_weights:=true"
        )
    return model


class Detector:
    """Loaded and warm once it is built, so that it can take another's place between two frames."""

    def __init__(self, weights: str, settings: Settings) -> None:
        self.model = model = checked_model(weights, settings)
        self._threshold = settings.threshold
        runtime = choose_runtime(settings.runtime)
        blank = np.zeros((*model.size, 3), np.uint8)
        try:
            self._session = open_session(runtime, model, settings.threads or cores())
            output = self._session(model.letterbox(blank.shape).apply(blank))
        except Exception as error:  # the runtimes' errors share no base class
            raise UserError(f"weights '{weights}' do not run on {runtime}: {one_line(error, 200)}") from None
        self._layout = layout_of(model, output.shape)
        if not np.isfinite(output).all():
            raise UserError(
                f"weights '{weights}' give values that are not numbers; the file is damaged or training diverged"
            )
        self.info = ModelInfo(weights, model.sha256, runtime, self._session.precision, model.names, model.source_sha256)

    def detect(self, image: Image) -> tuple[Detection, ...]:
        letterbox = self.model.letterbox(image.shape)
        corners, scores, classes = decode(self._session(letterbox.apply(image)), self._layout, self._threshold)
        boxes = (Box(*row) for row in letterbox.to_frame(corners).tolist())
        return tuple(
            Detection(box, self.model.names[index], score)
            for box, score, index in zip(boxes, scores.tolist(), classes.tolist(), strict=True)
            if box.area
        )

    def __call__(self, frame: Frame) -> DetectRecord:
        began_ns = time.monotonic_ns()
        detections = self.detect(frame.image)
        return DetectRecord(
            stamp_ns=frame.stamp_ns,
            size=frame.size,
            model=self.info,
            detections=detections,
            latency_ms=elapsed_ms(began_ns),
        )
