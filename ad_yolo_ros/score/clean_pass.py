"""What the detector that saw a frame would have found on its clean twin."""

from __future__ import annotations

from dataclasses import replace

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.records import ModelInfo
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.score.facts import Facts


class CleanPass:
    def __init__(self, settings: Settings, detector: Detector | None = None) -> None:
        self._settings = settings
        self._loaded: dict[str, tuple[object, Detector | None]] = {}
        """For each defence, the identity of the model that was last asked for, and its detector."""
        if detector:
            self._loaded[detector.info.defence] = detector.info.identity, detector

    def __call__(self, facts: Facts, hurry: bool = False) -> tuple[Detection, ...] | None:
        """None if it cannot be known. In a hurry, only boxes that another stage has found are used."""
        attack, seen = facts.attack, facts.detect
        if attack is None or seen is None or (attack.recorded and facts.clean is None):
            return None
        if not attack.altered:
            return seen.detections
        return self._find(seen.model, facts, hurry)

    def undefended(self, facts: Facts, hurry: bool = False) -> tuple[Detection, ...] | None:
        """The same without the detector's defence. None if it has none, or if that cannot be known."""
        if facts.attack is None or facts.detect is None or facts.detect.model.defence == "none":
            return None
        if facts.attack.recorded and facts.clean is None:
            return None
        return self._find(replace(facts.detect.model, defence="none"), facts, hurry)

    def _find(self, model: ModelInfo, facts: Facts, hurry: bool) -> tuple[Detection, ...] | None:
        if facts.attack and facts.attack.model and facts.attack.model.identity == model.identity:
            return facts.attack.detections
        if hurry or facts.clean is None or (detector := self._load(model)) is None:
            return None
        return detector.detect(facts.clean)

    def _load(self, model: ModelInfo) -> Detector | None:
        identity, detector = self._loaded.get(model.defence, (None, None))
        if identity != model.identity:
            try:
                settings = self._settings.but(runtime=model.runtime, threads=1, defence=model.defence)
                detector = Detector(model.weights, settings)
                # The file may have been replaced since the detector read it.
                detector = detector if detector.info.identity == model.identity else None
            except UserError:
                detector = None
            self._loaded[model.defence] = model.identity, detector
        return detector
