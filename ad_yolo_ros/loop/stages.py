"""Builds the stages from settings, and drives them through one frame."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ad_yolo_ros.attack.attacker import Attacker
from ad_yolo_ros.attack.patches import patch_of
from ad_yolo_ros.attack.recorded import recorded_attack
from ad_yolo_ros.core.frames import Command, Frame, Shot
from ad_yolo_ros.core.records import SourceRecord
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.detector import Detector, checked_model
from ad_yolo_ros.detect.runtimes import choose_runtime
from ad_yolo_ros.score.clean_pass import CleanPass
from ad_yolo_ros.score.facts import Facts
from ad_yolo_ros.score.run_log import RunLog
from ad_yolo_ros.track.controller import Controller


def check(settings: Settings) -> None:
    """Finds what is wrong with weights, patch or runtime before anything is started or written."""
    choose_runtime(settings.runtime)
    patch_of(settings)
    checked_model(settings.weights, settings)
    if settings.locator_weights:
        checked_model(settings.locator_weights, settings.but(drive=False))


def build_attacker(settings: Settings, has_truth: bool, detector: Detector | None = None) -> Attacker:
    """With truth and no patch, nobody needs a locator. Without truth, its box stands in for truth."""
    patch = patch_of(settings)
    if patch is None and has_truth:
        return Attacker(settings, None, None)
    weights = settings.locator_weights or settings.weights
    if detector is None or detector.info.weights != weights:
        detector = Detector(weights, settings.but(drive=False))
    return Attacker(settings, patch, detector, moves_on=not has_truth and settings.named_box is None)


class Pipeline:
    """The lockstep driver's view of the loop: every stage, in one process, on every frame."""

    def __init__(
        self, settings: Settings, folder: Path, detector: Detector, has_truth: bool, report: bool = True
    ) -> None:
        self._settings, self._detector = settings, detector
        self._attacker = build_attacker(settings, has_truth, detector)
        self._controller = Controller(settings)
        self.log = RunLog(folder, settings, patch_of(settings), CleanPass(settings, detector), report)

    def __call__(self, number: int, shot: Shot, source_ms: float = 0.0) -> Command:
        frame, clean = shot.frame, shot.clean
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
        seen = self._detector(frame)
        control = self._controller(seen, shot.intrinsics)
        self.log.add(Facts(source, shot.truth, shot.intrinsics, clean, frame.image, attack, seen, control))
        return control.command
