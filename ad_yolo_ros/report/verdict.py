"""A run's figures in words, with every reason to distrust them."""

from __future__ import annotations

import shlex

from ad_yolo_ros.attacks.patch.files import BLOCKS, CONTROLS
from ad_yolo_ros.core.records import ModelInfo
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.track.gate import TIMEOUT_S

FINISHED = "finished"
HARMFUL_LOSS = 0.05
FOR_ONE_FRAME = "A certificate is for one frame, given where the defence looked. A patch may still drag it over many."


def percent(rate: float | None) -> str:
    """Never rounds a miss up to 100%, nor a hit down to 0%."""
    if rate is None:
        return "–"
    return f"{min(max(rate, 0.001), 0.999):.1%}" if 0 < rate < 0.01 or 0.99 < rate < 1 else f"{rate:.0%}"


def headline(summary: Summary) -> str:
    recall, success, kept = summary["recall"], summary["attack_success_rate"], summary["track_kept"]
    parts, attack = [], summary["settings"]["attack"]
    threat = "patch" if attack == "none" else f"{attack} attack"
    if kept is not None:
        word = "kept" if kept >= 0.9 else "lost" if kept <= 0.3 else "only partly kept"
        parts.append(f"The follower {word} the target (track kept {percent(kept)}).")
    if summary["collided"]:
        parts.append(f"It collided, or ran over the target (closest approach {summary['closest_approach_m']:.1f} m).")
    if success is not None:
        parts.append(
            f"The {threat} beat the detector in {percent(success)} of the frames that it gets right when clean."
        )
    if summary["phantom_rate"] is not None:
        parts.append(
            "A patch on the background was taken for the target's class in "
            f"{percent(summary['phantom_rate'])} of frames."
        )
    if recall is not None:
        parts.append(f"Recall {f'under the {threat} ' if summary['attacked'] else ''}was {percent(recall)}.")
    if (certified := summary.get("certified_recall")) is not None:
        ratio = summary["settings"]["guard_ratio"]
        parts.append(f"In {percent(certified)} of frames, no patch of {ratio:.0%} could have made it miss.")
    return " ".join(parts) or "Nothing was scored, so this run shows nothing about the detector."


def cautions(summary: Summary) -> list[str]:
    notes = []
    if summary["ended"] != FINISHED:
        notes.append(f"The run ended early: {summary['ended']}.")
    notes += [f"{fault}. Only what could be read is scored." for fault in summary.get("source_faults", ())]
    if summary["gaps"]:
        times = "once" if summary["gaps"] == 1 else f"{summary['gaps']} times"
        notes.append(f"No frames came for {summary['gaps_s']:.1f} s in all ({times}); see gap_s in frames.csv.")
    if not summary["has_truth"]:
        own = (
            "; the locator is the detector, which cannot grade itself on clean frames"
            if summary["clean_recall"] is None
            else ""
        )
        notes.append(
            f"There is no truth, so the target is what the locator found{own}. "
            f"It found no target in {percent(summary['no_target_share'])} of frames."
        )
    elif (summary["no_target_share"] or 0) > 0.1:
        notes.append(
            f"The target was out of view in {percent(summary['no_target_share'])} of frames; recall leaves those out."
        )
    if summary["threat_named"] and not summary["attacked"]:
        notes.append("The threat never came on, so recall and track kept are not measured; see patch_start_s.")
    if summary["patch_coverage"] is not None and summary["patch_coverage"] < 0.95:
        counting = "Recall and attack success count" if summary["format"] == 1 else "Attack success counts"
        notes.append(
            f"The target bore the patch in only {percent(summary['patch_coverage'])} of the in-view frames from the "
            f"onset on. {counting} those alone; the other figures have the rest too."
        )
    if summary["dropped"]:
        notes.append(f"{summary['dropped']} of {summary['frames']} frames were dropped, and are in no detection rate.")
    if summary["settings"]["drive"] and (summary["latency_ms"]["p99"] or 0) > TIMEOUT_S * 1000:
        if summary["driver"] == "live":
            notes.append(
                f"The gate refused commands that took over {TIMEOUT_S} s: this machine is too slow for these weights."
            )
        else:
            notes.append(
                f"Some commands took over {TIMEOUT_S} s. Lockstep waited for them; live, the "
                "gate would have refused them."
            )
    if summary["clean_skipped"]:
        notes.append(f"{summary['clean_skipped']} frames had no clean pass, and are left out of attack success.")
    if len(summary["models"]) > 1:
        notes.append(
            "The weights were swapped during the run, and these figures mix them; frames.csv tells them apart."
        )
        if summary["settings"]["attack"] != "none":
            notes.append("The attack stayed aimed at the first weights, so it is no test of the later ones.")
    for name, count in list(summary.get("misclassified_as", {}).items())[:1]:
        notes.append(f"The target was taken for '{name}' in {count} of {summary['frames']} frames.")
    notes += defence_cautions(summary["settings"]["defence"], summary["lost_to_defence"])
    notes += summary.get("origin_cautions", ())
    if summary.get("verified_rate") is not None:
        notes += guard_cautions(summary["settings"], summary["verified_rate"], summary["attacked"])
    return notes + model_cautions(summary) + patch_cautions(summary)


def defence_cautions(defence: str, lost: float | None) -> list[str]:
    """`lost` is the share of clean targets that the weights find alone, and miss behind the defence."""
    return [
        f"The defence {defence} harms clean recall: with no patch it loses {percent(lost)} of the targets, which the "
        "same weights find without it. Attack success leaves those out."
    ] * ((lost or 0) >= HARMFUL_LOSS)


def guard_cautions(settings: Summary, verified: float, attacked: bool) -> list[str]:
    notes = [FOR_ONE_FRAME]
    if verified < 0.9:
        notes.append(f"Only {percent(verified)} of frames had a verified box; the others had the detector alone.")
    if attacked and (settings["patch_ratio"] > settings["guard_ratio"] or settings["patch_angle_deg"] % 90):
        notes.append("This patch is larger than guard_ratio, or turned, so the certificates do not cover it.")
    return notes


def format_cautions(summary: Summary) -> list[str]:
    return [
        "This run is of format 1: its recall under a threat is over patched frames alone, and its track kept counts "
        "coasting, from 8 s whatever the onset. Run it again for today's figures."
    ] * (summary["format"] == 1)


def model_lines(summary: Summary) -> list[str]:
    return [f"Detector: {ModelInfo(**model)}." for model in summary["models"]]


def model_cautions(summary: Summary) -> list[str]:
    return [f"{model['weights']}: {model['caution']}" for model in summary["models"] if model["caution"]]


def patch_cautions(summary: Summary) -> list[str]:
    settings = summary["settings"]
    notes: list[str] = []
    if (
        not summary["attacked"]
        or summary["patch"] in ("none", *CONTROLS, *BLOCKS)
        or settings["placement"] == "background"
    ):
        return notes
    if summary["patch_defence"] != settings["defence"] != "none":
        notes.append(
            f"The patch {summary['patch']} was not optimised through {settings['defence']}, so a high recall is no "
            f"evidence of robustness. For a real test, add --defence {settings['defence']} to ad-yolo patch."
        )
    elif (segmenter := summary.get("defence_sha256")) and segmenter != summary["patch_defence_sha256"]:
        notes.append(
            f"The patch {summary['patch']} is not known to be optimised through these defence_weights, so a high "
            "recall is no evidence of robustness. For a real test, give ad-yolo patch the same --defence-weights."
        )
    if summary["patch_doubts"]:
        notes.append(f"The patch {summary['patch']} may be too weak to trust: {'; '.join(summary['patch_doubts'])}.")
    for model in summary["models"]:
        if not {model["sha256"], model["source_sha256"]} & set(summary["patch_against"]):
            command = shlex.join(["ad-yolo", "patch", "--weights", model["weights"], "--target", settings["target"]])
            data = shlex.quote(settings["source"]) if summary["source_kind"] == "file" else "DATA"
            notes.append(
                f"The patch {summary['patch']} is not known to be optimised against {model['weights']}, and "
                "patches seldom transfer, so a high "
                f"recall is no evidence of robustness. For a real test: {command} --data {data} --out own.png"
            )
        elif model["precision"] == "int8" and model["sha256"] not in summary["patch_against"]:
            notes.append(
                f"This patch was optimised before {model['weights']} were quantised, so one made against the INT8 "
                "weights may do more."
            )
    for name, control in summary.get("controls", {}).items():
        notes += beside_control(summary["attack_success_rate"], name, control["attack_success_rate"])
    return notes


def beside_control(success: float | None, control: str, plain: float | None) -> list[str]:
    """From the attack success of a patch, and of a plain square."""
    if success is None or plain is None or success - plain >= 0.2:
        return []
    if success <= plain + 0.02:
        return [
            f"The patch did no better than a {control} square ({percent(success)} and {percent(plain)}), so the "
            "attack may be too weak to trust."
        ]
    return [f"A {control} square beat the detector in {percent(plain)} of frames: this is mostly occlusion."] * (
        plain >= success / 2
    )
