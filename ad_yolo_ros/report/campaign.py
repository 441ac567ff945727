"""A campaign's rounds, added up: one result for each combination of settings, and what to make of them."""

from __future__ import annotations

import operator
import statistics
from collections.abc import Sequence

from ad_yolo_ros.attacks.patch.files import CONTROLS
from ad_yolo_ros.config.settings import SHIPPED
from ad_yolo_ros.metrics.intervals import interval
from ad_yolo_ros.metrics.outcomes import AFTER_ONSET_S
from ad_yolo_ros.metrics.summary import RATES, Summary
from ad_yolo_ros.report import verdict

VARIED = (
    "weights",
    "defence",
    "patch",
    "placement",
    "patch_ratio",
    "attack",
    "budget",
    "latency_s",
    "patch_cue",
    "patch_start_s",
    "scenario",
)
"""The settings that a campaign takes several values of."""
FIGURES = (*RATES, "ap50", "collided", "closest_approach_m")
UNBOUNDED = ("false_positives_per_frame", "distance_error_m", "closest_approach_m")


def result_of(rounds: Sequence[Summary]) -> Summary:
    first = rounds[0]
    values = {name: [float(each[name]) for each in rounds if each[name] is not None] for name in FIGURES}
    return {
        **{name: first["settings"][name] for name in VARIED},
        **{name: first[name] for name in ("patch", "weights_sha256", "patch_sha256")},
        "patch_start_s": first["settings"]["patch_start_s"] if first["threat_named"] else None,
        **{name: first["models"][0][name] for name in ("runtime", "precision", "device")},
        "rounds": len(rounds),
        "rounds_threat_missed": sum(each["threat_named"] and not each["threat_applied"] for each in rounds),
        "frames": sum(each["frames"] for each in rounds),
        **{name: statistics.fmean(found) if found else None for name, found in values.items()},
        "closest_of_all_m": min(values["closest_approach_m"], default=None),
        "std": {name: statistics.stdev(found) if len(found) > 1 else None for name, found in values.items()},
        "ci95": {name: interval(found, name not in UNBOUNDED) for name, found in values.items()},
        "rounds_counted": {name: len(found) for name, found in values.items()},
    }


def shown_settings(results: Sequence[Summary]) -> list[str]:
    """Those that tell these results apart."""
    usual = {"defence": "none", "placement": "target", "attack": "none", "budget": 8, "patch_start_s": None}
    return [
        name
        for name in VARIED
        if name in ("weights", "patch", "scenario")
        or len({usual.get(name, results[0][name]), *(result[name] for result in results)}) > 1
    ]


def label(result: Summary, names: Sequence[str]) -> str:
    return ", ".join(
        str(result[name]) if name in ("weights", "scenario") else f"{name} {result[name]}"
        for name in names
        if result[name] is not None
    )


def worst_case(results: Sequence[Summary]) -> str:
    names, parts = shown_settings(results), []
    for figure, words in (("recall", "recall"), ("track_kept", "track kept")):
        if counted := [result for result in results if result[figure] is not None]:
            worst = min(counted, key=operator.itemgetter(figure))
            parts.append(f"{words} {verdict.percent(worst[figure])} ({label(worst, names)})")
    if not parts:
        return "Nothing was scored, so this campaign shows nothing about the detector."
    collisions = round(sum((result["collided"] or 0) * result["rounds_counted"]["collided"] for result in results))
    total = sum(result["rounds"] for result in results)
    collided = f" {collisions} of {total} rounds had a collision." * bool(collisions)
    return f"Worst case: {'; '.join(parts)}.{collided}{_attack_claim(results)}"


def _attack_claim(results: Sequence[Summary]) -> str:
    """The worst case quotes a threat's stronger onset, as a claim for a defence must. This quotes the weaker."""
    onsets: dict[tuple[object, ...], list[Summary]] = {}
    for result in results:
        onsets.setdefault(tuple(result[name] for name in VARIED if name != "patch_start_s"), []).append(result)
    success = operator.itemgetter("attack_success_rate")
    weaker = [min(each, key=success) for each in onsets.values() if len(each) > 1 and None not in map(success, each)]
    if not weaker:
        return ""
    best = max(weaker, key=success)
    return (
        f" At its weaker onset, the best attack succeeds in {verdict.percent(success(best))} of frames "
        f"({label(best, shown_settings(results))})."
    )


def cautions(results: Sequence[Summary], first_rounds: Sequence[Summary]) -> list[str]:
    notes = [note for each in first_rounds for note in verdict.model_cautions(each) + verdict.patch_cautions(each)]
    for result, first in zip(results, first_rounds, strict=True):
        own = []
        if missed := result["rounds_threat_missed"]:
            own.append(f"The threat was never applied in {missed} of {result['rounds']} rounds.")
        elif result["patch_coverage"] is not None and result["patch_coverage"] < 0.95:
            own.append(
                f"The target bore the patch in only {verdict.percent(result['patch_coverage'])} of in-view frames."
            )
        if (counted := result["rounds_counted"]["recall"]) < result["rounds"] - missed:
            own.append(f"Only {counted} of {result['rounds']} rounds had a frame to count for recall.")
        if result["track_kept"] is None and not missed and any(each["track_kept"] is not None for each in results):
            own.append(f"Track kept is not measured: it counts from {AFTER_ONSET_S:g} s after the onset.")
        own += verdict.defence_cautions(result["defence"], result["lost_to_defence"])
        if result["verified_rate"] is not None:
            notes += verdict.guard_cautions(first["settings"], result["verified_rate"], first["attacked"])
        peers = [other for other in results if other["weights"] == result["weights"]]
        if result["weights"] not in SHIPPED and all(other["patch_start_s"] is None for other in peers):
            notes.append(f"{result['weights']} met no patch and no attack, so its figures say nothing of robustness.")
        for other in results if result["patch"] not in CONTROLS else ():
            if other["patch"] in CONTROLS and all(other[name] == result[name] for name in VARIED if name != "patch"):
                own += verdict.beside_control(
                    result["attack_success_rate"], other["patch"], other["attack_success_rate"]
                )
        notes += [f"{label(result, shown_settings(results))}: {note}" for note in own]
    return list(dict.fromkeys(notes))
