"""`ad-yolo evaluate`: average precision on a labelled set, clean and with a patch on every target."""

from __future__ import annotations

import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ad_yolo_ros.attack.geometry import paste, place_on
from ad_yolo_ros.attack.patches import CONTROLS, Patch, patch_of
from ad_yolo_ros.core.boxes import PATCH_CLASS, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.example import ANY_CLASS, Example, stretched
from ad_yolo_ros.detect.accuracy import LOWEST_SCORE, Precision, average_precision
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.loop.pictures import Pictures
from ad_yolo_ros.loop.stages import check
from ad_yolo_ros.score import draw, verdict
from ad_yolo_ros.score.outcomes import MATCH_IOU
from ad_yolo_ros.score.report import write_table_report
from ad_yolo_ros.score.summary import FORMAT, Summary, patch_facts, versions, write_summary

VARIED = ("weights", "defence", "patch", "placement", "patch_ratio")
GIVEN_AWAY = (
    "{} finds more targets under a patch than clean: the patch gives small and hidden ones away. That flatters recall "
    "and AP under attack, so go by attack success."
)


@dataclass
class _Pass:
    """One detector over all the pictures. `hits` has an entry for each target."""

    labels: list[list[Detection]] = field(default_factory=list)
    found: list[tuple[Detection, ...]] = field(default_factory=list)
    ignored: list[list[Detection]] = field(default_factory=list)
    hits: list[bool] = field(default_factory=list)
    false_positives: int = 0
    times_ms: list[float] = field(default_factory=list)
    still: bytes = b""


def evaluate(combinations: list[Settings], pictures: Pictures, controls: bool = True) -> Path:
    """Each detector is scored clean first and, beside any patch, under grey and noise squares."""
    plans: dict[Settings, dict[Settings, None]] = {}
    for settings in combinations:
        if settings.placement not in ("target", "off-centre", "rotated"):
            raise UserError(
                f"placement '{settings.placement}' is for campaign; here it is target, off-centre or rotated"
            )
        pictures.named_as(check(settings).model.names, settings.target)
        clean = combinations[0].but(weights=settings.weights, defence=settings.defence, patch="none")
        patches = [settings.patch, *(CONTROLS if controls else ())] if patch_of(settings) else []
        plans.setdefault(clean, {}).update(dict.fromkeys(settings.but(patch=name) for name in patches))
    folder, results, stills, notes = new_folder(combinations[0].out, "evaluation"), [], [], list(pictures.cautions)
    for clean, attacks in plans.items():
        detector = Detector(clean.weights, clean.but(threshold=LOWEST_SCORE))
        bare = Detector(clean.weights, clean.but(defence="none")) if clean.defence != "none" else None
        examples = pictures.named_as(detector.model.names, clean.target)
        clean_hits: list[bool] = []
        for settings in (clean, *attacks):
            patch = patch_of(settings)
            done = _run(detector, examples, settings, patch)
            clean_hits = clean_hits or done.hits
            resisted = _run(bare, examples, settings, patch).hits if bare and patch else []
            results.append(_result(detector, settings, patch, done, clean_hits, resisted))
            stills.append(done.still)
            if results[-1]["recall"] > statistics.fmean(clean_hits) + 0.01:
                notes.append(GIVEN_AWAY.format(settings.weights))
            notes += _cautions(detector, settings, patch)
        if unknown := sorted({o.label for each in examples for o in each.objects} - set(detector.model.names)):
            notes.append(f"{clean.weights} has no class {', '.join(unknown)}; the figures leave those objects out.")
    summary = {
        "format": FORMAT,
        "verdict": _worst_case(results),
        "cautions": list(dict.fromkeys(notes + _beside_controls(results))),
        "data": str(pictures.data.path),
        "split": pictures.split,
        "images": len(pictures.examples),
        "results": results,
        "settings": combinations[0].model_dump(exclude=set(VARIED)),
        "versions": versions(),
    }
    write_summary(folder, summary)
    write_table_report(folder, "evaluation.html", stills=stills)
    return folder


def _run(detector: Detector, examples: list[Example], settings: Settings, patch: Patch | None) -> _Pass:
    done, label, classes = _Pass(), settings.target, set(detector.model.names)
    for example in progress(examples, f"{settings.weights}, patch {settings.patch}"):
        image, objects = example.load()
        targets, labels = [o.box for o in objects if o.is_a(label)], [o for o in objects if o.label in classes]
        for box in sorted(targets, key=lambda box: box.area) if patch else ():  # a nearer car's patch lies on top
            assert patch
            shown = paste(image, patch.pixels, place_on(box, settings), settings.patch_angle_deg)
            labels += [Detection(shown, PATCH_CLASS)] if shown.area else []
        record = detector(Frame(0, image))
        ignored = stretched(example.ignored, image.shape[1], image.shape[0])
        sure = [each for each in record.detections if each.score >= settings.threshold]
        boxes = [each.box for each in sure if each.is_a(label)]
        excused = [each.box for each in ignored if each.label == ANY_CLASS or each.is_a(label)]
        done.hits += [any(box.iou(target) >= MATCH_IOU for box in boxes) for target in targets]
        done.false_positives += sum(
            all(box.iou(t) < MATCH_IOU for t in targets) and all(box.covered_by(e) < 0.5 for e in excused)
            for box in boxes
        )
        done.labels.append(labels)
        done.found.append(record.detections)
        done.ignored.append(ignored)
        done.times_ms.append(record.latency_ms)
        if targets and not done.still:
            done.still = draw.jpeg(draw.overlay(image, sure))
    return done


def _result(
    detector: Detector, settings: Settings, patch: Patch | None, done: _Pass, clean: list[bool], resisted: list[bool]
) -> Summary:
    by_class = average_precision(done.labels, done.found, done.ignored)
    of_patches = by_class.pop(PATCH_CLASS, None)
    knows_patches = PATCH_CLASS in map(str.casefold, detector.model.names)

    def lost_of(before: list[bool]) -> float | None:
        after = [hit for hit, was in zip(done.hits, before, strict=False) if was]
        return 1 - statistics.fmean(after) if after and patch else None

    return {
        **{name: getattr(settings, name) for name in VARIED},
        **{name: getattr(detector.info, name) for name in ("runtime", "precision", "device")},
        "weights_sha256": detector.info.sha256,
        "patch_sha256": patch and patch.sha256,
        **{f"m{name}": statistics.fmean(getattr(ap, name) for ap in by_class.values()) for name in Precision._fields},
        "target_ap50": by_class[settings.target.casefold()].ap50,
        "patch_ap50": of_patches.ap50 if of_patches and knows_patches else None,
        "targets": len(done.hits),
        "recall": statistics.fmean(done.hits),
        "attack_success_rate": lost_of(clean),
        "lost_predictions": lost_of(resisted),
        "false_positives_per_frame": done.false_positives / len(done.found),
        "detector_ms": statistics.median(done.times_ms),
        "by_class": {name: ap._asdict() for name, ap in by_class.items()},
    }


def _cautions(detector: Detector, settings: Settings, patch: Patch | None) -> list[str]:
    run = {"models": [asdict(detector.info)], "settings": settings.model_dump(), **patch_facts(patch)}
    return verdict.model_cautions(run) + verdict.patch_cautions(run | {"attacked": True, "source_kind": "set"})


def _beside_controls(results: list[Summary]) -> list[str]:
    return [
        f"{result['weights']}, patch {result['patch']}: {note}"
        for result in results
        for other in results
        if result["patch"] not in CONTROLS and other["patch"] in CONTROLS
        if all(other[name] == result[name] for name in VARIED if name != "patch")
        for note in verdict.beside_control(result["attack_success_rate"], other["patch"], other["attack_success_rate"])
    ]


def _worst_case(results: list[Summary]) -> str:
    worst = min(results, key=lambda result: result["target_ap50"])
    return (
        f"Worst case: the target's AP50 is {worst['target_ap50']:.3f}, and its recall "
        f"{verdict.percent(worst['recall'])} ({worst['weights']}, patch {worst['patch']})."
    )
