"""The adaptive attacker stage: finds the target on the clean frame, and puts the patch on it or attacks every pixel."""

from __future__ import annotations

import math
import time

import numpy as np

from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.attacks.looks import Looks
from ad_yolo_ros.attacks.placement import footprint, patch_box, place_on
from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.core.records import AttackRecord, elapsed_ms
from ad_yolo_ros.detect.detector import BareDetector
from ad_yolo_ros.track.identity import TargetTracker

HOLD_S = 0.5


class Attacker:
    """Without a locator it passes frames through, as for a decal. `enabled` may be changed at any time."""

    def __init__(self, settings: AttackSettings, locator: BareDetector | None, moves_on: bool = False) -> None:
        self._threat = threat_of(settings)
        self.enabled = self._threat is not None
        self._settings, self._locator = settings, locator
        self._tracker = TargetTracker(HOLD_S, settings.named_box, moves_on, restarts=settings.source_kind == "airsim")
        self._looks = Looks()
        self._rng = np.random.default_rng(settings.seed)
        self._first_ns: int | None = None
        self._held: Box | None = None
        self._count = 0

    def __call__(self, frame: Frame) -> tuple[Frame, AttackRecord]:
        began_ns = time.monotonic_ns()
        if self._first_ns is None:
            self._first_ns = frame.stamp_ns
        age_ns = frame.stamp_ns - self._first_ns
        on = self.enabled and age_ns >= round(self._settings.patch_start_s * 1e9)
        if self._locator is None:
            return frame, AttackRecord(stamp_ns=frame.stamp_ns, on=on)
        detections = self._locator(frame.image)
        boxes = [found.box for found in detections if found.is_a(self._settings.target)]
        state, box = self._tracker.update(boxes, frame.size, frame.stamp_ns)
        if state == "locked" and box:
            self._looks.learn(frame.image, box)
        elif state == "lost" and (box := self._looks.find(frame.image, boxes)):
            state = "locked"
            self._tracker.take_up(box)
        if state != "coasting":
            self._held = box
        shown, threat = None, self._threat if on else None
        self._count += 1
        if threat and not threat.is_patch:
            held = [Detection(self._held, self._settings.target_class)] if self._held and state != "locked" else []
            objects = [found for found in (*detections, *held) if not found.is_a(PATCH_CLASS)]
            frame = Frame(frame.stamp_ns, threat.perturbed(frame.image, objects, self._count))
        elif threat and self._held and (place := self._place(self._held, detections, frame.size, age_ns)):
            frame = Frame(frame.stamp_ns, frame.image.copy())
            shown = threat.paste(frame.image, detections, self._count, self._held, place)
        if self._threat:
            self._threat.observe(frame)
        return frame, AttackRecord(
            stamp_ns=frame.stamp_ns,
            on=on,
            perturbed=threat is not None and not threat.is_patch,
            patch_box=shown if shown and shown.area else None,
            located=box if state == "locked" else None,
            model=self._locator.info,
            detections=detections,
            latency_ms=elapsed_ms(began_ns),
        )

    def _place(self, target: Box, detections: tuple[Detection, ...], size: tuple[int, int], age_ns: int) -> Box | None:
        place = place_on(target, self._settings, age_ns / 1e9)
        if self._settings.placement != "background":
            return place
        # A new spot in each frame, of a size that the target could bear, and mostly below the skyline.
        objects = [target, *(found.box for found in detections if not found.is_a(PATCH_CLASS))]
        top = size[1] * max(0.0, 0.35 - math.radians(self._settings.camera_pitch_deg) * 1.3)
        side = place.width * self._rng.uniform(0.4, 1)
        for _ in range(30):
            x, y = self._rng.random(2) * (size[0] - side, size[1] - top - side) + (side / 2, top + side / 2)
            spot = patch_box(Box.around(x, y, side, side), 1.0)
            if not any(footprint(spot, self._settings.patch_angle_deg).iou(box) for box in objects):
                return spot
        return None
