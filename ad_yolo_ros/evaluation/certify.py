"""`ad-yolo certify`: the share of targets that no patch can hide from a detector inside ObjectSeeker."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import MATCH_IOU, Box
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import loaded
from ad_yolo_ros.defences.objectseeker import PLACES, Certificate, blanked_passes, seek
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.evaluation.pictures import Pictures
from ad_yolo_ros.metrics.summary import write_summary
from ad_yolo_ros.report import verdict
from ad_yolo_ros.report.html import write_table_report
from ad_yolo_ros.report.provenance import set_cautions

COVERS = (0.0, 0.3)
"""The share of the object that some box is sure to cover. The paper's figures are for 0."""
LIMITS = (
    "A certificate is for these weights inside ObjectSeeker, which runs them {passes} times on each picture. The live "
    "loop runs them once, and has none. It promises a box that overlaps the target, and not one at IoU 0.5."
)


def certify(settings: Settings, pictures: Pictures, ratios: Sequence[float], lines: int, least_score: float) -> Path:
    """`least_score` is the threshold for boxes in the blanked pictures."""
    detector = Detector(settings.weights, settings.but(threshold=min(settings.threshold, least_score)))
    examples = pictures.named_as(detector.model.names, settings.target)
    folder, cases = new_folder(settings.out, "certificates"), list(itertools.product(ratios, COVERS, PLACES))

    def boxes(image: Image, threshold: float = least_score) -> list[Box]:
        return [each.box for each in detector.detect(image) if each.is_a(settings.target) and each.score >= threshold]

    certified: Counter[tuple[float, float, str]] = Counter()
    hits: Counter[str] = Counter()
    false: Counter[str] = Counter()
    count = 0
    for image, objects, _ in loaded(examples, "certifying"):
        targets, size = [o.box for o in objects if o.is_a(settings.target)], (image.shape[1], image.shape[0])
        plain, passes = boxes(image, settings.threshold), blanked_passes(image, boxes, lines)
        count += len(targets)
        for name, found in (("plain", plain), ("object_seeker", seek(plain, passes))):
            hits[name] += sum(any(box.iou(target) >= MATCH_IOU for box in found) for target in targets)
            false[name] += sum(all(box.iou(target) < MATCH_IOU for target in targets) for box in found)
        for target in targets:
            proofs = {cover: Certificate.of(target, size, passes, cover) for cover in COVERS}
            certified.update(
                (ratio, cover, place) for ratio, cover, place in cases if proofs[cover].holds(ratio, place)
            )
    results = [
        {
            "patch_ratio": ratio,
            "cover": cover,
            "place": place,
            "certified_recall": certified[ratio, cover, place] / count,
        }
        for ratio, cover, place in cases
    ]
    ratio = min(ratios, key=lambda each: abs(each - 0.3))
    far, over = (verdict.percent(certified[ratio, COVERS[0], place] / count) for place in ("far", "over"))
    origins = set_cautions(examples, bool(pictures.data.simulator), [detector.model])
    summary = pictures.summary(
        f"Against a patch of {ratio:.0%} of the target's box, certified recall is {over} if it may lie "
        f"anywhere on the target, and {far} if it is far from it.",
        [LIMITS.format(passes=4 * lines + 1), *origins],
        settings.model_dump(),
        targets=count,
        models=[asdict(detector.info)],
        lines=lines,
        blanked_threshold=least_score,
        clean={n: {"recall": hits[n] / count, "false_positives_per_frame": false[n] / len(examples)} for n in hits},
        results=results,
    )
    write_summary(folder, summary)
    write_table_report(folder, "certificates.html", places=PLACES)
    return folder
