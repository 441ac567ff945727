"""Builds the stages from settings, and drives them through one frame."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ad_yolo_ros.airsim.target import check_target
from ad_yolo_ros.attack.attacker import Attacker
from ad_yolo_ros.attack.patches import patch_of
from ad_yolo_ros.attack.perturbations import check_attack
from ad_yolo_ros.attack.recorded import recorded_attack
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Command, Frame, Shot
from ad_yolo_ros.core.records import SourceRecord
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.defend.filters import filter_of
from ad_yolo_ros.detect.detector import Detector, checked_model
from ad_yolo_ros.detect.runtimes import Plan, choose_runtime, prepare
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.score.clean_pass import CleanPass
from ad_yolo_ros.score.facts import Facts
from ad_yolo_ros.score.run_log import RunLog
from ad_yolo_ros.track.clearance import check_distance
from ad_yolo_ros.track.controller import Controller


def check(settings: Settings) -> Plan:
    """Finds what is wrong with weights, patch or runtime, and builds engines, before anything else is started."""
    check_distance(settings)
    choose_runtime(settings.runtime)
    filter_of(settings)
    check_threat(settings)
    model = checked_model(settings.weights, settings)
    check_target(settings)
    if settings.locator_weights:
        prepare(checked_model(settings.locator_weights, _for_locator(settings)), _for_locator(settings))
    return prepare(model, settings)


def check_threat(settings: Settings) -> None:
    patch = patch_of(settings)
    if settings.placement == "decal" and not settings.simulated:
        raise UserError("placement 'decal' needs the built-in simulator")
    if settings.placement == "decal" and (settings.camera == "thermal" or (patch and patch.opacity is not None)):
        raise UserError("placement 'decal' needs the rgb camera, and a patch with no clear parts")
    if settings.attack != "none" and (patch or settings.placement in ("decal", "background")):
        raise UserError(f"attack '{settings.attack}' takes the place of a patch; leave patch and placement out")
    check_attack(settings)


def is_attacked(settings: Settings) -> bool:
    return settings.attack != "none" or patch_of(settings) is not None


def needs_locator(settings: Settings, has_truth: bool) -> bool:
    """With truth and no patch to place, nobody does. Without truth, its box stands in for truth."""
    return not has_truth or (is_attacked(settings) and settings.placement != "decal")


def build_attacker(settings: Settings, has_truth: bool, locator: Detector | None = None) -> Attacker:
    if not needs_locator(settings, has_truth):
        return Attacker(settings, None)
    locator = locator or Detector(settings.locator_weights or settings.weights, _for_locator(settings))
    return Attacker(settings, locator, moves_on=not has_truth and settings.named_box is None)


def _for_locator(settings: Settings) -> Settings:
    """It never drives, has no defence, and weights of its own may have another precision than the detector's."""
    own = settings.locator_weights not in ("", settings.weights)
    return settings.but(drive=False, defence="none", precision="auto" if own else settings.precision)


class Models:
    """The detector and the locator, loaded once for all the pipelines that see the same frames."""

    def __init__(self, settings: Settings, side_by_side: bool = False) -> None:
        self.detector = self.locator = SharedDetector(settings.weights, settings, side_by_side)
        if settings.locator_weights not in ("", settings.weights) or settings.defence != "none":
            weights = settings.locator_weights or settings.weights
            self.locator = SharedDetector(weights, _for_locator(settings), side_by_side)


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
        self._controller = Controller(settings)
        self.log = RunLog(
            folder, settings, patch_of(settings), CleanPass(settings, models.detector), "lockstep", report
        )

    def __call__(self, number: int, shot: Shot, source_ms: float = 0.0) -> Command:
        return self.finish(self.attack(number, shot, source_ms))

    def expect(self, shot: Shot) -> None:
        clean = shot.frame.image if shot.clean is None else shot.clean
        if self._locates:
            self._locator.expect(clean)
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
        self._detector.expect(frame.image)
        return Facts(source, shot.truth, shot.intrinsics, clean, frame.image, attack)

    def finish(self, facts: Facts) -> Command:
        source, attack, shown = facts.source, facts.attack, facts.shown
        assert source
        assert attack
        assert shown is not None
        self._detector.unseen_ms()
        seen = self._detector(Frame(source.stamp_ns, shown))
        seen = replace(seen, latency_ms=seen.latency_ms + self._detector.unseen_ms())
        control = self._controller(seen, facts.camera)
        in_a_row_ms = attack.latency_ms + seen.latency_ms + control.latency_ms
        source = replace(source, done_ns=control.done_ns - round(in_a_row_ms * 1e6))
        compares = self._settings.simulated and attack.on and self._locator is not self._detector
        undefended = self._locator.detect(shown) if compares else None
        self.log.add(replace(facts, source=source, detect=seen, control=control, undefended=undefended))
        return control.command
