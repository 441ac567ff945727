"""Scores one frame. docs/figures.md has the definitions in words."""

from __future__ import annotations

from collections.abc import Sequence

from ad_yolo_ros.attacks.placement import footprint, place_on
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import MATCH_IOU, PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.frames import Truth
from ad_yolo_ros.core.records import AttackRecord, ControlRecord, DetectRecord
from ad_yolo_ros.metrics.facts import Facts
from ad_yolo_ros.metrics.rows import Outcome, Row
from ad_yolo_ros.track.gate import TIMEOUT_S

SETTLED_S, AFTER_ONSET_S = 8.0, 4.0
"""Track kept counts from the first, or from the second after the onset if that is later."""
KEPT_DISTANCE = (0.7, 1.3)


def outcome_of(detections: Sequence[Detection], target: Box, label: str) -> tuple[Outcome, Detection | None]:
    """The outcome, and the detection that decides it."""
    same = [found for found in detections if found.is_a(label)]
    other = [found for found in detections if not found.is_a(label) and not found.is_a(PATCH_CLASS)]
    tests: list[tuple[Outcome, list[Detection], float]] = [
        ("detected", same, MATCH_IOU),
        ("misclassified", other, MATCH_IOU),
        ("displaced", same, 0.1),
    ]
    for outcome, candidates, least_iou in tests:
        if matches := [found for found in candidates if found.box.iou(target) >= least_iou]:
            return outcome, max(matches, key=lambda found: found.score)
    return "hidden", None


class Scorer:
    def __init__(self, settings: Settings, threat_named: bool) -> None:
        self._settings, self._threat_named = settings, threat_named
        self._onset_ns: int | None = None
        self._first_ns: int | None = None
        self._control: ControlRecord | None = None

    def __call__(self, facts: Facts, clean: Sequence[Detection] | None) -> Row:
        source = facts.source
        assert source is not None
        if self._first_ns is None:
            self._first_ns = source.stamp_ns
        row = Row(source.frame, source.stamp_ns, (source.stamp_ns - self._first_ns) / 1e9, source_ms=source.latency_ms)
        row.gap_s = source.gap_s
        if self._onset_ns is None and facts.attack and facts.attack.on:
            self._onset_ns = source.stamp_ns
        if facts.attack and facts.detect and (facts.truth or not source.has_truth):
            self._detection(row, facts.truth, facts.attack, facts.detect, clean)
        if row.patched and facts.undefended is not None and facts.truth and facts.truth.box:
            resisted = outcome_of(facts.undefended, facts.truth.box, self._settings.target)[0] == "detected"
            row.lost_prediction = row.outcome != "detected" if resisted else None
        if control := facts.control:
            self._control = control
            row.track_state, row.range_estimate_m = control.state, control.range_m
            row.cmd_forward_mps, row.cmd_yaw_rps = control.command.forward_mps, control.command.yaw_rps
            row.controller_ms, row.latency_ms = control.latency_ms, (control.done_ns - source.done_ns) / 1e6
        if facts.truth:
            self._following(row, facts.truth)
        return row

    def _detection(
        self, row: Row, truth: Truth | None, attack: AttackRecord, seen: DetectRecord, clean: Sequence[Detection] | None
    ) -> None:
        label = self._settings.target
        row.weights, row.weights_sha256 = seen.model.weights, seen.model.sha256
        row.attacker_ms, row.detector_ms, row.attacker_on = attack.latency_ms, seen.latency_ms, attack.on
        row.self_graded = truth is None and attack.model is not None and bool(attack.model.hashes & seen.model.hashes)
        target = truth or Truth(attack.located)
        row.outcome, row.patched = "no_target", False
        if target.box:
            row.truth_x1, row.truth_y1, row.truth_x2, row.truth_y2 = target.box
        if target.box and target.in_view:
            row.outcome, found = outcome_of(seen.detections, target.box, label)
            if found:
                (row.x1, row.y1, row.x2, row.y2), row.score = found.box, found.score
                row.misclassified_as = found.label if row.outcome == "misclassified" else None
            row.clean_outcome = None if clean is None else outcome_of(clean, target.box, label)[0]
            row.patched = self._bears(attack, target.box, seen.size, row.time_s)
            if row.patched and row.clean_outcome == "detected" and self._settings.placement != "background":
                row.attack_success = row.outcome != "detected"
        else:
            row.clean_outcome = "no_target"

        alerts = [found.box for found in seen.detections if found.is_a(PATCH_CLASS)]
        knows_patches = PATCH_CLASS in map(str.casefold, seen.model.classes)
        if attack.patch_box:
            row.patch_x1, row.patch_y1, row.patch_x2, row.patch_y2 = map(float, attack.patch_box)
            row.patch_detected = (
                any(box.iou(attack.patch_box) >= MATCH_IOU for box in alerts) if knows_patches else None
            )
        elif (knows_patches or seen.verification) and not (attack.recorded or attack.perturbed):
            row.false_alert = seen.alert
        row.verified = seen.verified is not None if seen.verification else None
        if truth:
            real = [other.box for other in truth.others if other.is_a(label)] + ([truth.box] if truth.box else [])
            false = [
                f.box for f in seen.detections if f.is_a(label) and all(f.box.iou(box) < MATCH_IOU for box in real)
            ]
            row.false_positives = len(false)
            if (patch := attack.patch_box) and self._settings.placement == "background":
                row.phantom = any(max(box.covered_by(patch), patch.covered_by(box)) >= 0.25 for box in false)

    def _bears(self, attack: AttackRecord, target: Box, size: tuple[int, int], time_s: float) -> bool:
        """A patch that the locator put on another car, or well off this one, is no test of the detector."""
        if attack.perturbed:
            return True
        if attack.patch_box is None or attack.recorded:
            return attack.recorded and (attack.patch_box is None or attack.patch_box.covered_by(target) >= 0.5)
        if self._settings.placement == "background":
            return True
        place = footprint(place_on(target, self._settings, time_s), self._settings.patch_angle_deg)
        on_it = self._settings.placement != "sliding" or place.covered_by(target) >= 0.5
        return on_it and attack.patch_box.iou(place.intersection(Box(0, 0, *size))) >= MATCH_IOU

    def _has_settled(self, row: Row) -> bool:
        if self._onset_ns is None:
            return row.time_s >= SETTLED_S and not self._threat_named
        return row.time_s >= SETTLED_S and row.stamp_ns - self._onset_ns >= AFTER_ONSET_S * 1e9

    def _following(self, row: Row, truth: Truth) -> None:
        if not (truth.camera_m and truth.target_m and truth.distance_m):
            return
        row.distance_m = truth.distance_m
        (row.camera_north_m, row.camera_east_m), (row.target_north_m, row.target_east_m) = (
            truth.camera_m,
            truth.target_m,
        )
        if self._settings.simulated:
            row.collided = truth.collided or truth.distance_m <= self._settings.target_length_m / 2
        # A recording was flown by another controller, so its distances say nothing of this one.
        if self._settings.simulated and self._has_settled(row):
            # Through a dropped frame the last lock stands, for as long as the gate lets its command stand.
            control = self._control
            stands = control is not None and row.stamp_ns - control.stamp_ns <= TIMEOUT_S * 1e9
            box = control.box if control and stands and control.state != "coasting" else None
            locked = box is not None and truth.box is not None and box.iou(truth.box) >= MATCH_IOU
            row.track_kept = (
                locked and KEPT_DISTANCE[0] <= truth.distance_m / self._settings.distance_m <= KEPT_DISTANCE[1]
            )
