"""What the detector that saw a frame would have found on its clean twin."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ad_yolo_ros import registry
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.defences.base import Defence, defence_of
from ad_yolo_ros.detect.detector import BareDetector, Detector
from ad_yolo_ros.metrics.facts import Facts


class CleanPass:
    """It has a defence of its own, which has never seen an attacked frame."""

    def __init__(self, settings: DetectorSettings, bare: BareDetector | None = None) -> None:
        self._settings, self._bare = DetectorSettings.of(settings), bare
        self._asked_for = bare and bare.info.identity
        self._defended: Detector | None = None
        self._certifier: Defence | None = None
        self._stateful = registry.DEFENCES.load(settings.defence).stateful

    def __call__(self, facts: Facts, hurry: bool = False) -> tuple[Detection, ...] | None:
        """None if it cannot be known. In a hurry, only boxes that another stage has found are used."""
        attack, seen = facts.attack, facts.detect
        if attack is None or seen is None or (attack.recorded and facts.clean is None):
            return None
        if attack.altered:
            return self._bare_pass(facts, hurry) if seen.model.defence == "none" else self._defended_pass(facts, hurry)
        if self._stateful and (attack.model or attack.on):  # a threat may come, and the defence must be as it would
            self._defended_pass(facts, hurry)
        return seen.detections

    def undefended(self, facts: Facts, hurry: bool = False) -> tuple[Detection, ...] | None:
        """The same without the detector's defence. None if it has none, or if that cannot be known."""
        if facts.attack is None or facts.detect is None or facts.detect.model.defence == "none":
            return None
        return self._bare_pass(facts, hurry)

    def certified(self, facts: Facts, hurry: bool = False) -> bool | None:
        """For a target in view, by the truth. A frame in which the defence had no lock is not."""
        seen, truth = facts.detect, facts.truth
        if not (seen and seen.verification and truth and truth.box and truth.in_view):
            return None
        if seen.verification.prior is None:
            return False
        if hurry or facts.clean is None:
            return None
        self._certifier = self._certifier or defence_of(self._settings)
        return self._certifier.certify(facts.clean, seen.verification.prior, truth.box)

    def _bare_pass(self, facts: Facts, hurry: bool) -> tuple[Detection, ...] | None:
        if facts.attack and facts.attack.recorded and facts.clean is None:
            return None
        if (located := _located(facts)) is not None:
            return located
        if hurry or facts.clean is None or (bare := self._load(facts)) is None:
            return None
        return bare(facts.clean)

    def _defended_pass(self, facts: Facts, hurry: bool) -> tuple[Detection, ...] | None:
        if hurry or facts.clean is None or facts.detect is None or (bare := self._load(facts)) is None:
            return None
        self._defended = self._defended or Detector(bare.info.weights, self._settings.but(threads=1), bare)
        return self._defended.defended(_Reusing(bare, facts), Frame(facts.detect.stamp_ns, facts.clean))

    def _load(self, facts: Facts) -> BareDetector | None:
        assert facts.detect
        model = replace(facts.detect.model, defence="none")
        if self._asked_for != model.identity:
            self._asked_for, self._bare = model.identity, None
            with contextlib.suppress(UserError):
                bare = BareDetector(model.weights, self._settings.but(runtime=model.runtime, threads=1))
                # The file may have been replaced since the detector read it.
                self._bare = bare if bare.info.identity == model.identity else None
        return self._bare


def _located(facts: Facts) -> tuple[Detection, ...] | None:
    """The locator's boxes, if its weights are the detector's."""
    attack, seen = facts.attack, facts.detect
    if attack and attack.model and seen and attack.model.identity == replace(seen.model, defence="none").identity:
        return attack.detections
    return None


class _Reusing:
    """A `Detect` that does not run the weights again on the clean frame."""

    def __init__(self, bare: BareDetector, facts: Facts) -> None:
        self._bare, self._clean, self._located = bare, facts.clean, _located(facts)

    def __call__(self, image: Image, threshold: float | None = None) -> tuple[Detection, ...]:
        known = self._located if image is self._clean and threshold is None else None
        return self._bare(image, threshold) if known is None else known

    def input_shape(self, image: Image) -> tuple[int, int]:
        return self._bare.input_shape(image)
