"""What double masking adds to a detector's time, beside ObjectSeeker, and what each certifies on the same frames."""

from __future__ import annotations

import statistics
import time
from pathlib import Path

from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.attacks.placement import place_on
from ad_yolo_ros.bench.materials import SEED
from ad_yolo_ros.bench.processes import percentiles
from ad_yolo_ros.config.settings import Settings, parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Frame, Image, Shot
from ad_yolo_ros.core.records import elapsed_ms
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.defences.double_mask.defence import FAINT_SCORE
from ad_yolo_ros.defences.objectseeker import BLANKED_THRESHOLD, Certificate, blanked_passes, seek
from ad_yolo_ros.detect.detector import BareDetector, Detector
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.runner.lockstep import run_round

SEEK_EVERY = 25
"""ObjectSeeker takes about a second for a frame."""


def defences(settings: Settings, count: int, folder: Path) -> Summary:
    """On a bag of one round. Both certificates are for a patch anywhere on the target."""
    common = {"weights": "baseline", "runtime": settings.runtime, "target": "vehicle"}
    flight = parse(common | {"patch": "none", "seed": SEED, "duration_s": count / 10, "record": True})
    run_round(flight, folder, report=False)
    given = parse(common | {"source": str(folder / "bag"), "defence": "double-mask"})
    clean, certified = _double_mask(given)
    attacked, _ = _double_mask(given.but(patch="baseline"))
    bare = BareDetector(given.weights, given)
    shots = (shot for index, (_, shot) in enumerate(Recording(given)) if index % SEEK_EVERY == 1)
    seeker_ms, held = zip(*(_object_seeker(given, bare, shot) for shot in shots), strict=True)
    return {
        "double_mask_added_ms": percentiles(clean),
        "double_mask_added_under_patch_ms": percentiles(attacked),
        "object_seeker_added_ms": percentiles(list(seeker_ms)),
        "ratio": statistics.median(seeker_ms) / max(statistics.median(clean), statistics.median(attacked)),
        "certified_frames": len(held),
        "double_mask_certified_recall": statistics.fmean(certified[1::SEEK_EVERY]),
        "object_seeker_certified_recall": statistics.fmean(held),
    }


def _double_mask(settings: Settings) -> tuple[list[float], list[bool]]:
    bare, threat, added_ms, certified = SharedDetector(settings.weights, settings), threat_of(settings), [], []
    detector = Detector(settings.weights, settings, bare)
    for number, shot in Recording(settings):
        image, target = shot.frame.image.copy(), shot.truth.box if shot.truth else None
        if threat and target:
            threat.paste(image, [], number, target, place_on(target, settings))
        bare.expect(image).result()
        bare.expect(image, FAINT_SCORE).result()
        began_ns = time.monotonic_ns()
        detector.defended(bare, Frame(shot.frame.stamp_ns, image))
        added_ms.append(elapsed_ms(began_ns))
        prior = detector.defence.verification.prior if detector.defence.verification else None
        certified.append(bool(prior and target and detector.defence.certify(shot.frame.image, prior, target)))
    return added_ms, certified


def _object_seeker(settings: Settings, bare: BareDetector, shot: Shot) -> tuple[float, bool]:
    """Its certificate is the paper's, and the easier one: some box still touches the target."""

    def boxes(image: Image, threshold: float = BLANKED_THRESHOLD) -> list[Box]:
        return [each.box for each in bare(image, threshold) if each.is_a(settings.target)]

    plain, began_ns = boxes(shot.frame.image, settings.threshold), time.monotonic_ns()
    seek(plain, passes := blanked_passes(shot.frame.image, boxes))
    took_ms, target = elapsed_ms(began_ns), shot.truth.box if shot.truth else None
    return took_ms, bool(
        target and Certificate.of(target, shot.frame.size, passes, 0).holds(settings.guard_ratio, "over")
    )
