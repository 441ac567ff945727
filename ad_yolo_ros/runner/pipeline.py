"""Builds the stages from settings, and drives them through one frame."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ad_yolo_ros.airsim.target import check_target
from ad_yolo_ros.attacks.attacker import Attacker
from ad_yolo_ros.attacks.harness import attack_class
from ad_yolo_ros.attacks.patch.files import patch_of
from ad_yolo_ros.attacks.recorded import recorded_attack
from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Command, Frame, Shot
from ad_yolo_ros.core.records import SourceRecord
from ad_yolo_ros.defences.base import Filter, defence_of
from ad_yolo_ros.detect.detector import BareDetector, Detector, checked_model
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.runtimes import Plan, choose_runtime, prepare
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.metrics.clean_pass import CleanPass
from ad_yolo_ros.metrics.facts import Facts
from ad_yolo_ros.report.run_log import RunLog
from ad_yolo_ros.runner.consent import check_consent
from ad_yolo_ros.track.base import controller_of
from ad_yolo_ros.track.clearance import check_distance


def check(settings: Settings) -> Plan:
    """Finds what is wrong with weights, patch or runtime, and builds engines, before anything else is started."""
    check_distance(settings)
    choose_runtime(settings.runtime)
    defence_of(settings)
    controller_of(settings)
    check_threat(settings)
    model = checked_model(settings.weights, settings)
    check_consent(model, settings)
    check_target(settings)
    if settings.locator_weights:
        prepare(checked_model(settings.locator_weights, settings.locator), settings.locator)
    return prepare(model, settings)


def check_threat(settings: Settings) -> None:
    patch = patch_of(settings)
    if settings.placement == "decal" and not settings.simulated:
        raise UserError("placement 'decal' needs the built-in simulator")
    if settings.placement == "decal" and (settings.camera == "thermal" or (patch and patch.opacity is not None)):
        raise UserError("placement 'decal' needs the rgb camera, and a patch with no clear parts")
    if settings.attack != "none" and (patch or settings.placement in ("decal", "background")):
        raise UserError(f"attack '{settings.attack}' takes the place of a patch; leave patch and placement out")
    if (kind := attack_class(settings)) and kind.iterates and read_model(settings.weights, settings).is_engine:
        raise UserError(
            f"gradients cannot be taken through the engine '{settings.weights}'; pass its ONNX or .pt source"
        )


def is_attacked(settings: Settings) -> bool:
    return settings.attack != "none" or patch_of(settings) is not None


def needs_locator(settings: Settings, has_truth: bool) -> bool:
    """With truth and no patch to place, nobody does. Without truth, its box stands in for truth."""
    return not has_truth or (is_attacked(settings) and settings.placement != "decal")


def build_attacker(settings: Settings, has_truth: bool, locator: BareDetector | None = None) -> Attacker:
    if not needs_locator(settings, has_truth):
        return Attacker(AttackSettings.of(settings), None)
    locator = locator or BareDetector(settings.locator.weights, settings.locator)
    return Attacker(AttackSettings.of(settings), locator, moves_on=not has_truth and settings.named_box is None)


class Models:
    """The detector and the locator, loaded once for all the pipelines that see the same frames."""

    def __init__(self, settings: Settings, side_by_side: bool = False) -> None:
        self.detector = self.locator = SharedDetector(settings.weights, DetectorSettings.of(settings), side_by_side)
        if settings.locator.weights != settings.weights:
            self.locator = SharedDetector(settings.locator.weights, settings.locator, side_by_side)


class Pipeline:
    """The lockstep driver's view of the loop: every stage, in one process, on every frame.

    A frame takes three steps, each in the order of the frames. Where no frame depends on a command, the earlier
    steps may run ahead, which keeps the models busy. A stage is charged the full time of its model's answer, also
    of one that was ready or shared, or the latencies would flatter.
    """

    def __init__(self, settings: Settings, folder: Path, models: Models, has_truth: bool, report: bool = True) -> None:
        self._settings, self._detector, self._locator = settings, models.detector, models.locator
        self._locates = needs_locator(settings, has_truth)
        self._attacker = build_attacker(settings, has_truth, models.locator)
        self._defended = Detector(settings.weights, settings, models.detector)
        self._sees_frames = not isinstance(self._defended.defence, Filter)
        self._controller = controller_of(settings)
        self.log = RunLog(
            folder, settings, patch_of(settings), CleanPass(settings, models.detector), "lockstep", report
        )

    def __call__(self, number: int, shot: Shot, source_ms: float = 0.0) -> Command:
        return self.finish(self.attack(number, shot, source_ms))

    def expect(self, shot: Shot) -> None:
        clean = shot.frame.image if shot.clean is None else shot.clean
        if self._locates:
            self._locator.expect(clean)
        if self._sees_frames:
            self._detector.expect(clean)  # for the clean pass, if it does not see this very picture

    def attack(self, number: int, shot: Shot, source_ms: float = 0.0) -> Facts:
        frame, clean = shot.frame, shot.clean
        source = SourceRecord(
            stamp_ns=frame.stamp_ns,
            frame=number,
            has_truth=shot.truth is not None,
            latency_ms=source_ms,
            frame_id=shot.frame_id,
        )
        self._locator.unseen_ms()
        if self._settings.placement == "decal" and clean is not None:
            attack = self._attacker(frame)[1]
        elif clean is not None:
            attack = recorded_attack(self._attacker(Frame(frame.stamp_ns, clean))[1], clean, frame.image, shot.truth)
        elif self._settings.holds_patch:
            attack = replace(self._attacker(frame)[1], on=True, recorded=True)
        else:
            clean = frame.image
            frame, attack = self._attacker(frame)
        attack = replace(attack, latency_ms=attack.latency_ms + self._locator.unseen_ms())
        if self._sees_frames:
            self._detector.expect(frame.image)
        return Facts(source, shot.truth, shot.intrinsics, clean, frame.image, attack)

    def finish(self, facts: Facts) -> Command:
        source, attack, shown = facts.source, facts.attack, facts.shown
        assert source
        assert attack
        assert shown is not None
        self._detector.unseen_ms()
        seen = self._defended(Frame(source.stamp_ns, shown))
        seen = replace(seen, latency_ms=seen.latency_ms + self._detector.unseen_ms())
        control = self._controller(seen, facts.camera)
        in_a_row_ms = attack.latency_ms + seen.latency_ms + control.latency_ms
        source = replace(source, done_ns=control.done_ns - round(in_a_row_ms * 1e6))
        compares = (
            self._settings.simulated
            and attack.on
            and (self._locator is not self._detector or self._settings.defence != "none")
        )
        undefended = self._locator(shown) if compares else None
        self.log.add(replace(facts, source=source, detect=seen, control=control, undefended=undefended))
        return control.command
