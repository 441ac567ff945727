"""`--fail-under` and `--fail-over`. A gate passes only on what was measured, under the threat that was named."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ad_yolo_ros.attacks.patch.files import patch_of
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.report import campaign as campaigns
from ad_yolo_ros.report.verdict import FINISHED

CAMPAIGN = campaigns.FIGURES
REPLAY = (
    "recall", "clean_recall", "attack_success_rate", "patch_coverage", "patch_recall", "false_alert_rate",
    "phantom_rate", "false_positives_per_frame", "no_target_share", "lost_to_defence", "verified_rate",
    "certified_recall",
)  # fmt: skip
EVALUATION = (
    "recall", "attack_success_rate", "lost_predictions", "false_positives_per_frame", "target_ap50", "patch_ap50",
    "map50", "map75", "map50_95", "false_alert_rate", "lost_to_defence",
)  # fmt: skip
OCCASIONAL = ("lost_predictions",)
"""A round in which the attack always beats the undefended weights has none, and that hides no failure."""


@dataclass(frozen=True)
class Limit:
    figure: str
    value: float
    is_floor: bool

    def __str__(self) -> str:
        return f"{'under' if self.is_floor else 'over'} {self.value:g}"

    def excess(self, measured: float) -> float:
        return self.value - measured if self.is_floor else measured - self.value


def limits_of(fail_under: Iterable[tuple[str, float]] = (), fail_over: Iterable[tuple[str, float]] = ()) -> list[Limit]:
    """Every one holds, also of several on one figure."""
    return [Limit(*each, is_floor=True) for each in fail_under] + [Limit(*each, is_floor=False) for each in fail_over]


def campaign_breach(results: Sequence[Summary], limits: Sequence[Limit]) -> str:
    """Why the gate fails, in words; empty if it passes. A mean that leaves rounds out proves nothing of them."""
    names = campaigns.shown_settings(results)
    labelled = [(campaigns.label(result, names), result) for result in results]
    for label, result in labelled if limits else ():
        if missed := result["rounds_threat_missed"]:
            return (
                f"the threat was never applied in {missed} of {result['rounds']} rounds ({label}); it needs a "
                "patch_start_s before the end of the round, and a target that the locator finds"
            )
        for limit in limits:
            missing = result["rounds"] - result["rounds_counted"][limit.figure]
            if missing and limit.figure not in OCCASIONAL:
                return _unmeasured(limit, f"{missing} of {result['rounds']} rounds of {label}")
    return breach(labelled, limits)


def run_breach(run: Summary, limits: Sequence[Limit]) -> str:
    if not limits:
        return ""
    if faults := [*run.get("source_faults", ()), *({run["ended"]} - {FINISHED})]:
        return f"the recording was not scored whole, so the gate cannot pass: {faults[0]}"
    if run["threat_named"] and not run["threat_applied"]:
        return (
            "the threat was never applied; it needs a patch_start_s before the end of the recording, and a target "
            "that the locator finds"
        )
    return breach([(run["weights"], run)], limits)


def evaluation_breach(results: Sequence[Summary], asked: Sequence[Settings], limits: Sequence[Limit]) -> str:
    """The clean pass and the controls that `evaluate` adds of itself are not judged."""
    from ad_yolo_ros.report.evaluation import WORST, label  # Matplotlib is slow to import

    threats = {("none", WORST)}
    for each in asked:
        patch = each.patch if patch_of(each) else "none"
        threats |= {(patch, "none"), ("none", each.attack)} - {("none", "none")} or {("none", "none")}
    return breach([(label(each), each) for each in results if (each["patch"], each["attack"]) in threats], limits)


def breach(labelled: Sequence[tuple[str, Summary]], limits: Sequence[Limit]) -> str:
    """The first limit that some result is beyond, with the result that is farthest beyond it."""
    for limit in limits:
        for label, result in labelled:
            if result[limit.figure] is None:
                return _unmeasured(limit, label)
        excess, value, label = max((limit.excess(r[limit.figure]), r[limit.figure], text) for text, r in labelled)
        if not excess <= 0:
            return f"{limit.figure} is {value:.4f}, {limit} ({label})"
    return ""


def _unmeasured(limit: Limit, where: str) -> str:
    return f"{limit.figure} was not measured ({where}), so it cannot be shown not to be {limit}"
