"""What to make of the results of `ad-yolo evaluate`: the worst case, reasons for doubt, and curves."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure

from ad_yolo_ros.attacks.harness import CONTROL
from ad_yolo_ros.attacks.patch.files import CONTROLS
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.report import verdict
from ad_yolo_ros.report.plots import plain, svg

VARIED = ("weights", "defence", "patch", "placement", "patch_ratio", "attack", "budget", "attack_steps")
WORST = "worst"
"""In place of an attack's name: for each image, whichever attack leaves it the lowest mAP50."""
SWEPT = {"attack_steps": "steps", "budget": "budget"}
RISE = 0.01


def threat(result: Summary) -> str:
    if result["attack"] == "none":
        return f"patch {result['patch']}"
    budget = f" at {result['budget']}/255" if result["budget"] else ""
    return f"attack {result['attack']}{budget}" + (
        f", {result['attack_steps']} steps" if result["attack_steps"] else ""
    )


def label(result: Summary) -> str:
    behind = "" if result["defence"] == "none" else f" behind {result['defence']}"
    return f"{result['weights']}{behind}, {threat(result)}"


def worst_case(results: Sequence[Summary]) -> str:
    if any(result["attack"] != "none" for result in results):
        worst = min(results, key=lambda result: result["map50"])
        return f"Worst case: mAP50 is {worst['map50']:.3f} ({worst['weights']}, {threat(worst)})."
    worst = min(results, key=lambda result: result["target_ap50"])
    return (
        f"Worst case: the target's AP50 is {worst['target_ap50']:.3f}, and its recall "
        f"{verdict.percent(worst['recall'])} ({worst['weights']}, {threat(worst)})."
    )


def cautions(results: Sequence[Summary]) -> list[str]:
    notes = []
    for result, other in itertools.permutations(results, 2):
        differ = {name for name in VARIED if result[name] != other[name]}
        own = []
        if differ == {"patch"} and result["patch"] not in (*CONTROLS, "none") and other["patch"] in CONTROLS:
            own = verdict.beside_control(result["attack_success_rate"], other["patch"], other["attack_success_rate"])
        elif differ == {"attack", "attack_steps"} and _is_bounded(result) and other["attack"] == CONTROL:
            if result["map50"] > max(other["map50"] - RISE, 2 * RISE):
                own = ["It did no better than random noise, so it may be too weak to trust."]
        elif len(differ) == 1 and differ <= SWEPT.keys() and _is_bounded(result):
            (name,) = differ
            if result[name] > other[name] and (rise := result["map50"] - other["map50"]) > RISE:
                own = [
                    f"mAP50 is {100 * rise:.1f} points higher than with {SWEPT[name]} {other[name]}. A stronger attack "
                    "cannot help a detector, so this one is failing, and the lower figure counts."
                ]
        notes += [f"{result['weights']}, {threat(result)}: {note}" for note in own]
        is_clean = other["patch"] == other["attack"] == "none" and not differ & {"weights", "defence"}
        if is_clean and result["patch"] != "none" and result["recall"] > other["recall"] + 0.01:
            notes.append(
                f"{result['weights']} finds more targets under a patch than clean: the patch gives small and hidden "
                "ones away. That flatters recall and AP under attack, so go by attack success."
            )
    return notes


def _is_bounded(result: Summary) -> bool:
    return result["budget"] is not None and result["attack"] not in (CONTROL, WORST)


def curves(results: Sequence[Summary]) -> dict[str, bytes]:
    """mAP50 against each setting that has several values. At 0 stands the clean figure."""
    clean = {(r["weights"], r["defence"]): r["map50"] for r in results if r["patch"] == r["attack"] == "none"}
    charts = {}
    for name, words in SWEPT.items():
        lines: dict[str, dict[int, float]] = defaultdict(dict)
        for result in (result for result in results if result[name]):
            behind = "" if result["defence"] == "none" else f" behind {result['defence']}"
            rest = {name: None} | ({"attack_steps": None} if result["attack"] == WORST else {})
            line = lines[f"{result['weights']}{behind}, {threat(result | rest)}"]
            line |= {0: clean[result["weights"], result["defence"]], result[name]: result["map50"]}
        if lines := {text: line for text, line in lines.items() if len(line) > 2}:
            figure = Figure((10.5, 3.4 + 0.1 * len(lines)), layout="constrained")
            axes = figure.subplots()
            for text, line in lines.items():
                axes.plot(*zip(*sorted(line.items()), strict=True), marker="o", label=plain(text))
            axes.set(xlabel=words, ylabel="mAP50", ylim=(0, None))
            figure.legend(loc="outside lower center", ncols=2)
            charts[words] = svg(figure)
    return charts
