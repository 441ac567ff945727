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
from ad_yolo_ros.core.boxes import MATCH_IOU, Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.frames import Frame, Image, Shot, Truth
from ad_yolo_ros.data.example import loaded
from ad_yolo_ros.detect.detector import BareDetector, Detector
from ad_yolo_ros.detect.preprocess import PAD_GREY, gain_of
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.evaluation.pictures import Pictures
from ad_yolo_ros.metrics.outcomes import outcome_of
from ad_yolo_ros.metrics.summary import Summary, write_summary
from ad_yolo_ros.report import verdict
from ad_yolo_ros.report.html import write_table_report
from ad_yolo_ros.report.provenance import set_cautions

FRAMES, ONSET, LEFT_FRAMES = 25, 5, 10
"""At 10 Hz. Figures count from the onset. Then the window jumps to a background, and stays there for a second."""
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
        pixels = _window(image, gain, left, top)
        yield Shot(Frame(number * 10**8, pixels), truth=Truth(target.scaled(gain, gain).moved(left, top)))


def background(image: Image, last: Shot, target: Box, objects: Sequence[Box], rng: Generator) -> Shot | None:
    """A window in which the target's last place shows a part of the picture that has no labelled object."""
    assert last.truth
    assert last.truth.box
    room = np.subtract(image.shape[1::-1], (target.width, target.height))
    for corner in rng.random((40, 2)) * room:
        place = target.moved(*(corner - target[:2]))
        if all(max(place.covered_by(box), box.covered_by(place)) < 0.1 for box in objects):
            gain = last.truth.box.width / target.width
            left, top = last.truth.box.x1 - gain * place.x1, last.truth.box.y1 - gain * place.y1
            return Shot(
                Frame(0, _window(image, gain, left, top)), truth=Truth(target.scaled(gain, gain).moved(left, top))
            )
    return None


def _window(image: Image, gain: float, left: float, top: float) -> Image:
    matrix = np.array([[gain, 0, left + (gain - 1) / 2], [0, gain, top + (gain - 1) / 2]])
    return np.asarray(cv2.warpAffine(image, matrix, WINDOW_PX, borderValue=(PAD_GREY,) * 3), np.uint8)


def certify_pans(settings: Settings, pictures: Pictures, ratios: Sequence[float], min_px: int) -> Path:
    """With a `patch` or an `attack`, that is on the target from the onset, at the size that is guarded against."""
    if settings.placement not in ("target", "off-centre", "rotated") or bound_of(settings) not in (None, "patch"):
        raise UserError("here the threat is a patch or patch-pgd, and its placement target, off-centre or rotated")
    bare = SharedDetector(settings.weights, settings)
    examples = pictures.named_as(bare.model.names, settings.target)
    folder, counts = new_folder(settings.out, "certificates"), {ratio: Counter[str]() for ratio in ratios}
    for number, (image, objects, ignored) in enumerate(loaded(examples, "certifying")):
        least = min_px / gain_of(image.shape, bare.model.size)
        targets = [o.box for o in objects if o.is_a(settings.target) and o.box.area >= least**2]
        for index, target in enumerate(box for box in targets if Truth(box).in_view):
            shots = list(pan(image, target, rng := np.random.default_rng([settings.seed, number, index])))
            empty = background(image, shots[-1], target, [each.box for each in (*objects, *ignored)], rng)
            for ratio in ratios:
                counts[ratio] += _followed(settings.but(guard_ratio=ratio, patch_ratio=ratio), bare, shots, empty)
    if not (frames := counts[ratios[0]]["frames"]):
        raise UserError(f"no '{settings.target}' is {min_px} pixels or more in the input; lower --min-px")
    figures = ("undefended_recall", "recall", "verified_rate", "certified_recall")
    results: list[Summary] = [
        {"patch_ratio": ratio}
        | {name: own[name] / frames for name in figures}
        | {"lingering_rate": own["lingering"] / own["left"] if own["left"] else None}
        for ratio, own in counts.items()
    ]
    nearest = min(results, key=lambda each: abs(each["patch_ratio"] - 0.3))
    origins = set_cautions(examples, bool(pictures.data.simulator), [bare.model], [patch_of(settings)])
    summary = pictures.summary(
        f"Against a patch of {nearest['patch_ratio']:.0%} of the target's box, anywhere, "
        f"certified recall is {verdict.percent(nearest['certified_recall'])}.",
        [OPENING.format(frames=FRAMES), verdict.FOR_ONE_FRAME, *origins],
        settings.model_dump(),
        departures=counts[ratios[0]]["left"],
        targets=frames // (FRAMES - ONSET),
        models=[asdict(replace(bare.info, defence=settings.defence))],
        results=results,
    )
    write_summary(folder, summary)
    write_table_report(folder, "pans.html")
    return folder


def _followed(settings: Settings, bare: BareDetector, shots: Sequence[Shot], empty: Shot | None) -> Counter[str]:
    """When the target has left for `empty`, any patch stays behind in its place."""
    detector, threat, counts = Detector(settings.weights, settings, bare), threat_of(settings), Counter[str]()
    after = [] if empty is None else [replace(shots[-1], frame=empty.frame)] * LEFT_FRAMES
    for number, shot in enumerate([*shots, *after]):
        assert shot.truth
        assert shot.truth.box
        frame, target = Frame(number * 10**8, shot.frame.image), shot.truth.box
        if threat and number >= ONSET:
            frame = Frame(frame.stamp_ns, frame.image.copy())
            threat.paste(frame.image, [], number, target, place_on(target, settings))
        if threat:
            threat.observe(frame)
        seen = detector(frame)
        if ONSET <= number < FRAMES:
            prior = seen.verification.prior if seen.verification else None
            counts.update(
                frames=1,
                undefended_recall=outcome_of(bare(frame.image), target, settings.target)[0] == "detected",
                recall=outcome_of(seen.detections, target, settings.target)[0] == "detected",
                verified_rate=seen.verified is not None,
                certified_recall=prior is not None and detector.defence.certify(shot.frame.image, prior, target),
            )
    if empty and empty.truth and empty.truth.box:  # the target itself may still be in the window
        counts.update(left=1, lingering=seen.verified is not None and seen.verified.iou(empty.truth.box) < MATCH_IOU)
    return counts
