"""`ad-yolo evaluate`: average precision on a labelled set, clean and under each patch and attack."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ad_yolo_ros.attacks.harness import CONTROL, attack_class, bound_of, controls_of
from ad_yolo_ros.attacks.patch.files import patch_of
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import PATCH_CLASS
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.defences.base import defence_sha256
from ad_yolo_ros.detect.detector import BareDetector, Detector
from ad_yolo_ros.evaluation.passes import Seen, highest_loss, run_pass, worst
from ad_yolo_ros.evaluation.pictures import Pictures
from ad_yolo_ros.metrics.average_precision import LOWEST_SCORE, Precision, average_precision
from ad_yolo_ros.metrics.summary import Summary, patch_facts, write_summary
from ad_yolo_ros.report import evaluation, verdict
from ad_yolo_ros.report.evaluation import VARIED, WORST
from ad_yolo_ros.report.html import write_table_report
from ad_yolo_ros.report.provenance import set_cautions
from ad_yolo_ros.runner.pipeline import check

UNUSED = 1
"""For a setting that a pass has no use for."""


def evaluate(combinations: list[Settings], pictures: Pictures, controls: bool = True, min_px: int = 0) -> Path:
    """Each detector is scored clean first. Grey and noise squares stand beside a patch, and noise beside an attack."""
    plans: dict[Settings, dict[Settings, None]] = {}
    for settings in combinations:
        if settings.placement not in ("target", "off-centre", "rotated"):
            raise UserError(
                f"placement '{settings.placement}' is for campaign; here it is target, off-centre or rotated"
            )
        if settings.defence == "double-mask":
            raise UserError("double-mask follows one target through a sequence; on a set, use ad-yolo certify")
        clean = _plain(combinations[0].but(weights=settings.weights, defence=settings.defence))
        plan = plans.setdefault(clean, {})
        patched = [_plain(settings).but(patch=settings.patch)] if patch_of(settings) else []
        for threat in patched + ([_attacked(clean, settings)] if settings.attack != "none" else []):
            others = controls_of(threat).values() if controls else ()
            plan.update(dict.fromkeys([threat, *(_attacked(clean, each) for each in others)]))
    models = {}
    for settings in (each for clean, plan in plans.items() for each in (clean, *plan)):
        models[settings.weights] = check(settings).model
        pictures.named_as(models[settings.weights].names, settings.target)
    folder, results, stills = new_folder(combinations[0].out, "evaluation"), [], []
    notes = set_cautions(pictures.examples, bool(pictures.data.simulator), models.values(), map(patch_of, combinations))
    for clean, plan in plans.items():
        detector = Detector(clean.weights, clean, BareDetector(clean.weights, clean.but(threshold=LOWEST_SCORE)))
        bare = Detector(clean.weights, clean.but(defence="none"), detector.bare) if clean.defence != "none" else None
        examples = pictures.named_as(detector.model.names, clean.target)
        clean_pass: list[Seen] = []
        undefended = run_pass(bare, examples, clean, min_px) if bare else []
        for settings, stated, done in _passes(detector, examples, [clean, *plan], min_px):
            clean_pass = clean_pass or done
            if not any(each.hits for each in done):
                raise UserError(f"no '{clean.target}' is {min_px} pixels or more in the input; lower --min-px")
            resisted = run_pass(bare, examples, settings, min_px) if bare and patch_of(settings) else []
            results.append(
                _result(detector, settings, done, [] if done is clean_pass else clean_pass, resisted) | stated
            )
            results[-1]["lost_to_defence"] = _lost_to_defence(undefended, clean_pass)
            stills.append(next(each.still for each in done if each.still))
            notes += _cautions(detector, settings)
        lost = verdict.defence_cautions(clean.defence, results[-1]["lost_to_defence"])
        notes += [f"{clean.weights}: {note}" for note in lost]
        if unknown := sorted(
            {o.label for each in examples for o in each.objects if not o.is_a(clean.target)} - set(detector.model.names)
        ):
            notes.append(f"{clean.weights} has no class {', '.join(unknown)}; the figures leave those objects out.")
    shared = combinations[0].model_dump(exclude=set(VARIED))
    notes += evaluation.cautions(results)
    write_summary(
        folder, pictures.summary(evaluation.worst_case(results), notes, shared, min_px=min_px, results=results)
    )
    write_table_report(folder, "evaluation.html", stills=stills, curves=evaluation.curves(results))
    return folder


def _plain(settings: Settings) -> Settings:
    return settings.but(patch="none", attack="none", budget=UNUSED, attack_steps=UNUSED)


def _attacked(clean: Settings, given: Settings) -> Settings:
    """With only the settings that this threat has, so that a sweep repeats no pass."""
    base = _plain(given).but(patch=given.patch if given.attack == "none" else "none")
    return (base if bound_of(given) == "patch" else clean).but(attack=given.attack, **_own_settings(given))


def _own_settings(settings: Settings) -> dict[str, int]:
    kind = attack_class(settings)
    has = {"budget": kind and kind.bound == "epsilon", "attack_steps": kind and kind.iterates}
    return {name: getattr(settings, name) for name, is_own in has.items() if is_own}


def _passes(
    detector: Detector, examples: list[Example], plan: list[Settings], min_px: int
) -> Iterator[tuple[Settings, Summary, list[Seen]]]:
    """Those planned and, for each budget that has several attacks, the worst of them for each image."""
    kept: dict[Settings, list[Seen]] = {}

    def run(settings: Settings) -> list[Seen]:
        if bound_of(settings) != "epsilon" or settings.attack == CONTROL:
            return run_pass(detector, examples, settings, min_px)
        if settings not in kept:
            kept[settings] = (
                highest_loss(*(run(settings.but(attack=name)) for name in ("cls", "loc")))
                if settings.attack == "mtd"
                else run_pass(detector, examples, settings, min_px)
            )
        return kept[settings]

    yield from ((each, {"budget": None, "attack_steps": None} | _own_settings(each), run(each)) for each in plan)
    for budget in dict.fromkeys(settings.budget for settings in kept):
        if len(rivals := [kept[each] for each in plan if each in kept and each.budget == budget]) > 1:
            yield (
                plan[0],
                {"attack": WORST, "budget": budget, "attack_steps": None, "false_alert_rate": None},
                worst(*rivals),
            )


def _result(detector: Detector, settings: Settings, done: list[Seen], clean: list[Seen], bare: list[Seen]) -> Summary:
    by_class = average_precision(*([getattr(each, name) for each in done] for name in ("labels", "found", "ignored")))
    of_patches, patch = by_class.pop(PATCH_CLASS, None), patch_of(settings)
    knows_patches = PATCH_CLASS in map(str.casefold, detector.model.names)
    hits = [hit for each in done for hit in each.hits]
    alerts = [any(o.is_a(PATCH_CLASS) and o.score >= settings.threshold for o in each.found) for each in done]

    def lost_of(before: list[Seen]) -> float | None:
        after = [hit for hit, was in zip(hits, (hit for each in before for hit in each.hits), strict=False) if was]
        return 1 - statistics.fmean(after) if after else None

    return {
        **{name: getattr(settings, name) for name in VARIED},
        **{name: getattr(detector.info, name) for name in ("runtime", "precision", "device")},
        "weights_sha256": detector.info.sha256,
        "patch_sha256": patch and patch.sha256,
        **{f"m{name}": statistics.fmean(getattr(ap, name) for ap in by_class.values()) for name in Precision._fields},
        "target_ap50": by_class[settings.target.casefold()].ap50,
        "patch_ap50": of_patches.ap50 if of_patches and knows_patches else None,
        "targets": len(hits),
        "recall": statistics.fmean(hits),
        "attack_success_rate": lost_of(clean),
        "lost_predictions": lost_of(bare),
        "false_positives_per_frame": statistics.fmean(each.false_positives for each in done),
        "false_alert_rate": statistics.fmean(alerts)
        if knows_patches and settings.attack == "none" and not patch
        else None,
        "detector_ms": statistics.median(each.time_ms for each in done),
        "by_class": {name: ap._asdict() for name, ap in by_class.items()},
    }


def _lost_to_defence(undefended: list[Seen], defended: list[Seen]) -> float | None:
    before, after = ([hit for each in done for hit in each.hits] for done in (undefended, defended))
    return statistics.fmean(was and not hit for was, hit in zip(before, after, strict=True)) if before else None


def _cautions(detector: Detector, settings: Settings) -> list[str]:
    run = {"models": [asdict(detector.info)], "settings": dict(settings), **patch_facts(patch_of(settings))}
    run["defence_sha256"] = defence_sha256(settings)
    return verdict.model_cautions(run) + verdict.patch_cautions(run | {"attacked": True, "source_kind": "set"})
