"""`certify --defence double-mask`: each labelled target becomes a sequence, as a window moves over its still."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ad_yolo_ros.attacks.harness import bound_of, threat_of
from ad_yolo_ros.attacks.patch.files import patch_of
from ad_yolo_ros.attacks.placement import place_on
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.frames import Frame, Image, Shot, Truth
from ad_yolo_ros.data.example import loaded
from ad_yolo_ros.detect.detector import BareDetector, Detector
from ad_yolo_ros.detect.preprocess import PAD_GREY, gain_of
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.evaluation.pictures import Pictures
from ad_yolo_ros.metrics.outcomes import outcome_of
from ad_yolo_ros.metrics.summary import write_summary
from ad_yolo_ros.report import verdict
from ad_yolo_ros.report.html import write_table_report
from ad_yolo_ros.report.provenance import set_cautions

FRAMES, ONSET = 25, 5
"""At 10 Hz. Figures count from the onset."""
WINDOW_PX, MOST_ZOOM = (640, 480), 2.5
SWAY, ZOOM_SWAY = 0.45, 0.15
"""In shares of the target's size. At its fastest it moves by an eighth of that in a frame."""
OPENING = (
    "Each target is followed through {frames} frames of a window that sways over its picture. The window starts on "
    "it, and the defence finds it as in any run."
)


def pan(image: Image, target: Box, rng: Generator) -> Iterator[Shot]:
    """The target starts in the middle. A small one is enlarged, as a follower would have closed in on it."""
    zoom = float(np.clip(110 / math.sqrt(target.area), 1, MOST_ZOOM))
    zoom = min(zoom, 0.6 * WINDOW_PX[0] / target.width, 0.6 * WINDOW_PX[1] / target.height)
    rates = rng.uniform(1.2, 2.8, 3) * rng.choice([-1, 1], 3)
    for number in range(FRAMES):
        right, down, growth = np.sin(rates * number / 10) * (SWAY, SWAY / 2, ZOOM_SWAY)
        gain = zoom * math.exp(growth)
        x, y = target.moved(right * target.width, down * target.height).centre
        left, top = WINDOW_PX[0] / 2 - gain * x, WINDOW_PX[1] / 2 - gain * y
        matrix = np.array([[gain, 0, left + (gain - 1) / 2], [0, gain, top + (gain - 1) / 2]])
        pixels = np.asarray(cv2.warpAffine(image, matrix, WINDOW_PX, borderValue=(PAD_GREY,) * 3), np.uint8)
        yield Shot(Frame(number * 10**8, pixels), truth=Truth(target.scaled(gain, gain).moved(left, top)))


def certify_pans(settings: Settings, pictures: Pictures, ratios: Sequence[float], min_px: int) -> Path:
    """With a `patch` or an `attack`, that is on the target from the onset, at the size that is guarded against."""
    if settings.placement not in ("target", "off-centre", "rotated") or bound_of(settings) not in (None, "patch"):
        raise UserError("here the threat is a patch or patch-pgd, and its placement target, off-centre or rotated")
    bare = SharedDetector(settings.weights, settings)
    examples = pictures.named_as(bare.model.names, settings.target)
    folder, counts = new_folder(settings.out, "certificates"), {ratio: Counter[str]() for ratio in ratios}
    for number, (image, objects, _) in enumerate(loaded(examples, "certifying")):
        least = min_px / gain_of(image.shape, bare.model.size)
        targets = [o.box for o in objects if o.is_a(settings.target) and o.box.area >= least**2]
        for index, target in enumerate(box for box in targets if Truth(box).in_view):
            shots = list(pan(image, target, np.random.default_rng([settings.seed, number, index])))
            for ratio in ratios:
                counts[ratio] += _followed(settings.but(guard_ratio=ratio, patch_ratio=ratio), bare, shots)
    if not (frames := counts[ratios[0]]["frames"]):
        raise UserError(f"no '{settings.target}' is {min_px} pixels or more in the input; lower --min-px")
    figures = ("undefended_recall", "recall", "verified_rate", "certified_recall")
    results = [{"patch_ratio": ratio} | {name: own[name] / frames for name in figures} for ratio, own in counts.items()]
    nearest = min(results, key=lambda each: abs(each["patch_ratio"] - 0.3))
    origins = set_cautions(examples, bool(pictures.data.simulator), [bare.model], [patch_of(settings)])
    summary = pictures.summary(
        f"Against a patch of {nearest['patch_ratio']:.0%} of the target's box, anywhere, "
        f"certified recall is {verdict.percent(nearest['certified_recall'])}.",
        [OPENING.format(frames=FRAMES), verdict.FOR_ONE_FRAME, *origins],
        settings.model_dump(),
        targets=frames // (FRAMES - ONSET),
        models=[asdict(replace(bare.info, defence=settings.defence))],
        results=results,
    )
    write_summary(folder, summary)
    write_table_report(folder, "pans.html")
    return folder


def _followed(settings: Settings, bare: BareDetector, shots: Sequence[Shot]) -> Counter[str]:
    detector, threat, counts = Detector(settings.weights, settings, bare), threat_of(settings), Counter[str]()
    for number, shot in enumerate(shots):
        assert shot.truth
        assert shot.truth.box
        frame, target = shot.frame, shot.truth.box
        if threat and number >= ONSET:
            frame = Frame(frame.stamp_ns, frame.image.copy())
            threat.paste(frame.image, [], number, target, place_on(target, settings))
        if threat:
            threat.observe(frame)
        seen = detector(frame)
        if number >= ONSET:
            prior = seen.verification.prior if seen.verification else None
            counts.update(
                frames=1,
                undefended_recall=outcome_of(bare(frame.image), target, settings.target)[0] == "detected",
                recall=outcome_of(seen.detections, target, settings.target)[0] == "detected",
                verified_rate=seen.verified is not None,
                certified_recall=prior is not None and detector.defence.certify(shot.frame.image, prior, target),
            )
    return counts
