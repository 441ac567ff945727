"""One detector over labelled pictures: clean, with a patch on every target, or with every pixel attacked."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ad_yolo_ros.attack.geometry import paste, place_on
from ad_yolo_ros.attack.patches import patch_of
from ad_yolo_ros.attack.perturbations import Perturber
from ad_yolo_ros.core.boxes import PATCH_CLASS, Detection
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.example import ANY_CLASS, Example, stretched
from ad_yolo_ros.detect.accuracy import average_precision
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.score import draw
from ad_yolo_ros.score.outcomes import MATCH_IOU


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


def run_pass(detector: Detector, examples: Sequence[Example], settings: Settings) -> list[Seen]:
    label, classes, patch = settings.target, set(detector.model.names), patch_of(settings)
    perturber = Perturber(settings) if settings.attack != "none" else None
    done, has_still = [], False
    doing = f"{settings.weights}, " + (f"attack {settings.attack}" if perturber else f"patch {settings.patch}")
    for number, example in enumerate(progress(examples, doing)):
        image, objects = example.load()
        targets, labels = [o.box for o in objects if o.is_a(label)], [o for o in objects if o.label in classes]
        if perturber:
            image = perturber(image, labels, number)
        for box in sorted(targets, key=lambda box: box.area) if patch else ():  # a nearer car's patch lies on top
            assert patch
            shown = paste(image, patch.layers, place_on(box, settings), settings.patch_angle_deg)
            labels += [Detection(shown, PATCH_CLASS)] if shown.area else []
        record = detector(Frame(0, image))
        ignored = stretched(example.ignored, image.shape[1], image.shape[0])
        sure = [each for each in record.detections if each.score >= settings.threshold]
        boxes = [each.box for each in sure if each.is_a(label)]
        excused = [each.box for each in ignored if each.label == ANY_CLASS or each.is_a(label)]
        hits = [any(box.iou(target) >= MATCH_IOU for box in boxes) for target in targets]
        false_positives = sum(
            all(box.iou(t) < MATCH_IOU for t in targets) and all(box.covered_by(e) < 0.5 for e in excused)
            for box in boxes
        )
        still = draw.jpeg(draw.overlay(image, sure)) if targets and not has_still else b""
        has_still, loss = has_still or bool(still), perturber.loss if perturber else 0.0
        done.append(Seen(labels, ignored, record.detections, hits, false_positives, record.latency_ms, loss, still))
    return done


def highest_loss(*passes: list[Seen]) -> list[Seen]:
    """Of `cls` and `loc`, this is what `mtd` gives."""
    return [max(each, key=lambda seen: seen.loss) for each in zip(*passes, strict=True)]


def worst(*passes: list[Seen]) -> list[Seen]:
    return [min(each, key=Seen.merit) for each in zip(*passes, strict=True)]
