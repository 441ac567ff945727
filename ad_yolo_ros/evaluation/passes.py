"""One detector over labelled pictures: clean, with a patch on every target, or with every pixel attacked."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.attacks.placement import place_on
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import MATCH_IOU, PATCH_CLASS, Detection
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.data.example import ANY_CLASS, Example, loaded
from ad_yolo_ros.defences.base import defence_of
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.preprocess import gain_of
from ad_yolo_ros.metrics.average_precision import average_precision
from ad_yolo_ros.report import draw


@dataclass(frozen=True)
class Seen:
    """One picture. `hits` has an entry for each target, and only the first picture with one has a `still`."""

    labels: list[Detection]
    ignored: list[Detection]
    found: tuple[Detection, ...]
    hits: list[bool]
    false_positives: int
    time_ms: float
    loss: float
    still: bytes

    def merit(self) -> tuple[float, float]:
        """Its own mAP50, and between equals, the lower loss."""
        by_class = average_precision([self.labels], [self.found], [self.ignored]).values()
        return statistics.fmean([each.ap50 for each in by_class] or [0]), -self.loss


def run_pass(detector: Detector, examples: Sequence[Example], settings: Settings, min_px: float = 0.0) -> list[Seen]:
    """The target's classes count as one. An object under `min_px` in the input, or a box of that size on nothing, is
    neither right nor wrong."""
    label, classes = settings.target, set(detector.model.names)
    threat = threat_of(settings, ranked=True)
    done, has_still = [], False
    doing = f"{settings.weights}, " + (
        f"patch {settings.patch}" if settings.attack == "none" else f"attack {settings.attack}"
    )

    def as_one(objects: Iterable[Detection]) -> list[Detection]:
        return [replace(each, label=label) if each.is_a(label) else each for each in objects]

    for number, (image, objects, unlabelled) in enumerate(loaded(examples, doing)):
        least_area = (min_px / gain_of(image.shape, detector.model.size)) ** 2
        known = [o for o in objects if o.label in classes or o.is_a(label)]
        labels, small = (as_one(o for o in known if (o.box.area >= least_area) == way) for way in (True, False))
        targets, ignored = (
            [o.box for o in labels if o.is_a(label)],
            as_one(unlabelled) + small,
        )
        if threat and not threat.is_patch:
            image = threat.perturbed(
                image, [o if o.label in classes else replace(o, label=settings.target_class) for o in known], number
            )
        for box in sorted(targets, key=lambda box: box.area) if threat and threat.is_patch else ():
            assert threat
            shown = threat.paste(image, known, number, box, place_on(box, settings))  # a nearer one lies on top
            labels += [Detection(shown, PATCH_CLASS)] if shown.area else []
        if detector.defence.stateful:  # the pictures are no sequence
            detector.defence = defence_of(detector.defence.settings)
        record = detector(Frame(0, image))
        found = tuple(
            each
            for each in as_one(record.detections)
            if each.box.area >= least_area
            or each.is_a(PATCH_CLASS)
            or any(each.box.iou(o.box) >= MATCH_IOU for o in labels)
        )
        sure = [each for each in found if each.score >= settings.threshold]
        boxes = [each.box for each in sure if each.is_a(label)]
        excused = [each.box for each in ignored if each.label == ANY_CLASS or each.is_a(label)]
        hits = [any(box.iou(target) >= MATCH_IOU for box in boxes) for target in targets]
        false_positives = sum(
            all(box.iou(t) < MATCH_IOU for t in targets) and all(box.covered_by(e) < 0.5 for e in excused)
            for box in boxes
        )
        still = draw.jpeg(draw.overlay(image, sure)) if targets and not has_still else b""
        has_still, loss = has_still or bool(still), threat.attack.loss if threat else 0.0
        done.append(Seen(labels, ignored, found, hits, false_positives, record.latency_ms, loss, still))
    return done


def highest_loss(*passes: list[Seen]) -> list[Seen]:
    """Of `cls` and `loc`, this is what `mtd` gives."""
    return [max(each, key=lambda seen: seen.loss) for each in zip(*passes, strict=True)]


def worst(*passes: list[Seen]) -> list[Seen]:
    return [min(each, key=Seen.merit) for each in zip(*passes, strict=True)]
