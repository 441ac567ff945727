"""The detector stage."""

from __future__ import annotations

import time

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.records import DetectRecord, ModelInfo, elapsed_ms
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.core.thumbnails import thumbnails
from ad_yolo_ros.defend.filters import filter_of
from ad_yolo_ros.detect.finder import Finder
from ad_yolo_ros.detect.model_file import ModelFile, read_model
from ad_yolo_ros.detect.runtimes import prepare
from ad_yolo_ros.detect.weights import shipped_models


def checked_model(weights: str, settings: Settings) -> ModelFile:
    """Weights that have the target's class and, if they are to drive a real vehicle, may."""
    model = read_model(weights, settings.class_names)
    model.check_target(settings.target)
    needs_consent = settings.source_kind == "topic" and settings.drive and not settings.drive_on_sim_weights
    if needs_consent and (doubt := _unproven(model)):
        raise UserError(f"weights '{weights}' {doubt}; to drive on them anyway, add drive_on_sim_weights:=true")
    return model


def _unproven(model: ModelFile) -> str | None:
    """A shipped model is known by its hash, which its copies have and its exports name."""
    if model.knows_only_simulator:
        return "know only a simulator"
    for name, path in shipped_models().items():
        if {model.sha256, model.source_sha256} & {sha256(file.read_bytes()) for file in path.parent.glob("model.*")}:
            return f"are the shipped model {name}, which has driven only in a simulator"
    return None


class Detector:
    """Loaded and warm once it is built, for frames of `shape`, so that it can take another's place between two."""

    def __init__(self, weights: str, settings: Settings, shape: tuple[int, ...] | None = None) -> None:
        self.plan = plan = prepare(checked_model(weights, settings), settings)
        defence = filter_of(settings)
        try:
            self.finder = Finder(plan.open(settings.threads or cores()), shape, defence, settings.target)
        except Exception as error:  # the runtimes' errors share no base class
            raise UserError(f"weights '{weights}' do not run on {plan.runtime}: {one_line(error, 500)}") from None
        self.model = model = self.finder.model
        self._threshold, self._target = settings.threshold, settings.target
        self.info = ModelInfo(
            weights, model.sha256, plan.runtime, plan.precision, model.names, model.source_sha256,
            self.finder.session.device, plan.caution, settings.defence,
        )  # fmt: skip

    def detect(self, image: Image) -> tuple[Detection, ...]:
        return self.finder(image, self._threshold)

    def __call__(self, frame: Frame) -> DetectRecord:
        began_ns = time.monotonic_ns()
        detections = self.detect(frame.image)
        return DetectRecord(
            stamp_ns=frame.stamp_ns,
            size=frame.size,
            model=self.info,
            detections=detections,
            thumbnails=thumbnails(frame.image, detections, self._target),
            latency_ms=elapsed_ms(began_ns),
        )
