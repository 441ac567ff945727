"""What the detector that saw a frame would have found on its clean twin."""

from __future__ import annotations

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.records import ModelInfo
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.score.facts import Facts


class CleanPass:
    def __init__(self, settings: Settings, detector: Detector | None = None) -> None:
        self._settings = settings
        self._identity = detector.info.identity if detector else None
        self._detector = detector

    def __call__(self, facts: Facts, hurry: bool = False) -> tuple[Detection, ...] | None:
        """None if it cannot be known. In a hurry, only boxes that another stage has found are used."""
        attack, seen = facts.attack, facts.detect
        if attack is None or seen is None or (attack.recorded and facts.clean is None):
            return None
        if not attack.altered:
            return seen.detections
        if attack.model and attack.model.identity == seen.model.identity:
            return attack.detections
        if hurry or facts.clean is None or (detector := self._load(seen.model)) is None:
            return None
        return detector.detect(facts.clean)

    def _load(self, model: ModelInfo) -> Detector | None:
        if self._identity != model.identity:
            self._identity = model.identity
            try:
                detector = Detector(model.weights, self._settings.but(runtime=model.runtime, threads=1))
                # The file may have been replaced since the detector read it.
                self._detector = detector if detector.info.identity == model.identity else None
            except UserError:
                self._detector = None
        return self._detector
