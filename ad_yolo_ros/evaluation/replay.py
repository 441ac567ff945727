"""Scores a recording in lockstep."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from ad_yolo_ros.attacks.harness import controls_of
from ad_yolo_ros.attacks.patch.files import CONTROLS, patch_of
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.frames import Shot
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.defences.base import defence_of
from ad_yolo_ros.metrics.summary import RATES
from ad_yolo_ros.report.verdict import FINISHED
from ad_yolo_ros.runner.pipeline import Models, Pipeline, check_threat, is_attacked
from ad_yolo_ros.track.base import controller_of

T = TypeVar("T")


def replay(settings: Settings, controls: bool = True) -> Path:
    """With a patch, grey and noise squares are scored too, and with an attack, random noise: into `controls/`."""
    recording, patch = Recording(settings), patch_of(settings)
    if is_attacked(settings) and (recording.has_twin or settings.holds_patch):
        raise UserError(
            "this recording already holds a patch; leave --patch and --attack out, or replay its clean topic"
        )
    if settings.holds_patch and not (recording.has_truth or recording.has_twin):
        raise UserError(
            "a recording that holds a patch needs --truth or --clean-topic: the locator would be fooled too"
        )
    check_threat(settings)
    defence_of(settings)
    controller_of(settings)
    models = Models(settings, side_by_side=True)
    folder = new_folder(settings.out, "replay")
    main = Pipeline(settings, folder, models, recording.has_truth)
    plain = {} if patch and patch.name in CONTROLS else controls_of(settings)
    others = {
        name: Pipeline(
            each.but(record=False), new_folder(folder / run_files.CONTROLS / name), models, recording.has_truth, False
        )
        for name, each in (plain.items() if controls else ())
    }
    ended = FINISHED
    try:
        _score(recording, [main, *others.values()], depth=2 * models.detector.copies)
    except BaseException as error:
        ended = reason(error)
        raise
    finally:
        shown = (*RATES, "collided", "frames", "dropped", "latency_ms", "counted")
        summaries = {name: pipeline.log.close(ended) for name, pipeline in others.items()}
        main.log.close(
            ended,
            source_faults=recording.faults,
            controls={name: {key: s[key] for key in shown} for name, s in summaries.items()},
        )
    return folder


def _score(recording: Recording, pipelines: list[Pipeline], depth: int) -> None:
    def expected() -> Iterator[tuple[int, Shot]]:
        for number, shot in recording:
            pipelines[0].expect(shot)
            yield number, shot

    attacked = ([each.attack(number, shot) for each in pipelines] for number, shot in _ahead(expected(), depth))
    for frame in progress(_ahead(attacked, depth), "replaying"):
        for pipeline, facts in zip(pipelines, frame, strict=True):
            pipeline.finish(facts)


def _ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Draws `count` items before they are needed. Those drawn before a fault in the recording are still given."""
    drawn: deque[T] = deque()
    try:
        for item in items:
            drawn.append(item)
            if len(drawn) > count:
                yield drawn.popleft()
    except (UserError, OSError):
        yield from drawn
        raise
    yield from drawn
