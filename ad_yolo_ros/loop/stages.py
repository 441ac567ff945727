"""Builds the stages from settings, and drives them through one frame."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ad_yolo_ros.attack.attacker import Attacker
from ad_yolo_ros.attack.patches import patch_of
from ad_yolo_ros.attack.recorded import recorded_attack
from ad_yolo_ros.core.frames import Command, Frame, Shot
from ad_yolo_ros.core.records import AttackRecord, DetectRecord, SourceRecord
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.detector import Detector, SharedDetector, checked_model
from ad_yolo_ros.detect.runtimes import Plan, choose_runtime, prepare
from ad_yolo_ros.score.clean_pass import CleanPass
from ad_yolo_ros.score.facts import Facts
from ad_yolo_ros.score.run_log import RunLog
from ad_yolo_ros.track.controller import Controller

Timed = TypeVar("Timed", AttackRecord, DetectRecord)


def check(settings: Settings) -> Plan:
    """Finds what is wrong with weights, patch or runtime, and builds engines, before anything else is started."""
    choose_runtime(settings.runtime)
    patch_of(settings)
    model = checked_model(settings.weights, settings)
    if settings.locator_weights:
        prepare(checked_model(settings.locator_weights, _for_locator(settings)), _for_locator(settings))
    return prepare(model, settings)


def needs_locator(settings: Settings, has_truth: bool) -> bool:
    """With truth and no patch, nobody does. Without truth, its box stands in for truth."""
    return not has_truth or patch_of(settings) is not None


def build_attacker(settings: Settings, has_truth: bool, locator: Detector | None = None) -> Attacker:
    if not needs_locator(settings, has_truth):
        return Attacker(settings, None, None)
    locator = locator or Detector(settings.locator_weights or settings.weights, _for_locator(settings))
    return Attacker(settings, patch_of(settings), locator, moves_on=not has_truth and settings.named_box is None)


def _for_locator(settings: Settings) -> Settings:
    """It never drives, and weights of its own may have another precision than the detector's."""
    own = settings.locator_weights not in ("", settings.weights)
    return settings.but(drive=False, precision="auto" if own else settings.precision)


class Models:
    """The detector and the locator, loaded once for all the pipelines that see the same frames."""

    def __init__(self, settings: Settings) -> None:
        self.detector = self.locator = SharedDetector(settings.weights, settings)
        if settings.locator_weights not in ("", settings.weights):
            self.locator = SharedDetector(settings.locator_weights, _for_locator(settings))

    def next_frame(self) -> None:
        self.detector.next_frame()
        self.locator.next_frame()


class Pipeline:
    """The lockstep driver's view of the loop: every stage, in one process, on every frame."""

    def __init__(self, settings: Settings, folder: Path, models: Models, has_truth: bool, report: bool = True) -> None:
        self._settings, self._models = settings, models
        self._attacker = build_attacker(settings, has_truth, models.locator)
        self._controller = Controller(settings)
        self.log = RunLog(folder, settings, patch_of(settings), CleanPass(settings, models.detector), report)

    def __call__(self, number: int, shot: Shot, source_ms: float = 0.0) -> Command:
        frame, clean = shot.frame, shot.clean
        locator, detector = self._models.locator, self._models.detector
        locator.saved_ms = detector.saved_ms = 0.0
        source = SourceRecord(
            stamp_ns=frame.stamp_ns, frame=number, has_truth=shot.truth is not None, latency_ms=source_ms
        )
        if clean is not None:
            attack = recorded_attack(self._attacker(Frame(frame.stamp_ns, clean))[1], clean, frame.image, shot.truth)
        elif self._settings.holds_patch:
            attack = replace(self._attacker(frame)[1], on=True, recorded=True)
        else:
            clean = frame.image
            frame, attack = self._attacker(frame)
        source, attack = _charged(source, attack, locator)
        source, seen = _charged(source, detector(frame), detector)
        control = self._controller(seen, shot.intrinsics)
        self.log.add(Facts(source, shot.truth, shot.intrinsics, clean, frame.image, attack, seen, control))
        return control.command


def _charged(source: SourceRecord, record: Timed, model: SharedDetector) -> tuple[SourceRecord, Timed]:
    """Boxes that came from memory count for the time that they took, or the latencies would flatter."""
    saved_ms, model.saved_ms = model.saved_ms, 0.0
    if not saved_ms:
        return source, record
    earlier = replace(source, done_ns=source.done_ns - round(saved_ms * 1e6))
    return earlier, replace(record, latency_ms=record.latency_ms + saved_ms)
