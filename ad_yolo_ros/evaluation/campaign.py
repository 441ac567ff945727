"""Many lockstep rounds for each combination of settings, on this machine's cores or on a Dask cluster."""

from __future__ import annotations

import contextlib
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import cv2

from ad_yolo_ros import registry
from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.attacks.harness import bound_of
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import finish, resumable_folder, sha256
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.evaluation.cluster import connected, files_of, run_on_cluster
from ad_yolo_ros.evaluation.workers import run_jobs
from ad_yolo_ros.metrics.summary import FORMAT, read_summary, versions, write_summary
from ad_yolo_ros.report import campaign as results
from ad_yolo_ros.report import verdict
from ad_yolo_ros.report.html import write_campaign_report
from ad_yolo_ros.runner.lockstep import run_round
from ad_yolo_ros.runner.pipeline import check, is_attacked

MAX_ROUNDS = 100_000
"""Over all combinations."""


class Round(NamedTuple):
    settings: Settings
    folder: Path
    hashes: dict[str, str]
    """Of the files that its settings named when the campaign began."""


def campaign(combinations: list[Settings], rounds: int, workers: int = 0, scheduler: str = "") -> Path:
    """Round `i` of each combination has seed `seed + i`. The same command takes up an interrupted campaign."""
    combinations, first = _distinct(combinations), combinations[0]
    if not first.simulated or not first.duration_s:
        raise UserError("a campaign needs a simulator as source, and a duration_s above 0; for a recording, use replay")
    if rounds * len(combinations) > MAX_ROUNDS:
        raise UserError(f"that is {rounds * len(combinations)} rounds, and a campaign has at most {MAX_ROUNDS}")
    if scheduler and (first.source_kind != "builtin" or first.record):
        raise UserError("--scheduler needs the built-in simulator, and brings back no bags")
    for settings in combinations:
        check(settings)
    if first.source_kind == "airsim":
        for settings in combinations:
            with Bridge(settings.address, settings) as bridge:
                bridge.check()
    if any(getattr(each, name).startswith("__main__:") for each in combinations for name in registry.BY_SETTING):
        workers = 1  # no other process can import a notebook's or a script's own class
    seeds = list(range(first.seed, first.seed + rounds))
    with connected(scheduler) as client:
        hashes = {each: _hashes(each) for each in combinations}
        job = json.dumps([FORMAT, [[each.model_dump(), hashes[each]] for each in combinations], rounds])
        folder = resumable_folder(first.out, "campaign", job)
        rows = [
            [
                Round(
                    each.but(seed=seed, threads=each.threads or 1),
                    folder / "rounds" / f"{index}-{each.scenario}-{seed}",
                    hashes[each],
                )
                for seed in seeds
            ]
            for index, each in enumerate(combinations, start=1)
        ]
        todo = [each for row in rows for each in row if not _is_done(each.folder)]
        if client:
            run_on_cluster(client, [(each.settings, each.folder) for each in todo])
        else:
            _run_here(todo, min(workers or cores(), len(todo)) if first.source_kind == "builtin" else 1)
    found = [results.result_of([read_summary(each.folder) for each in row]) for row in rows]
    write_summary(
        folder,
        {
            "format": FORMAT,
            "verdict": results.worst_case(found),
            "cautions": results.cautions(found, [read_summary(row[0].folder) for row in rows]),
            "seeds": seeds,
            "results": found,
            "settings": first.model_dump(exclude={"weights", "patch", "patch_start_s", "scenario"}),
            "versions": versions(),
        },
    )
    write_campaign_report(folder)
    finish(folder)
    return folder


def _distinct(combinations: list[Settings]) -> list[Settings]:
    """With no patch, its size and place do not matter, nor the budget with no attack, nor the onset with neither."""
    kept: dict[str, Settings] = {}
    for each in combinations:
        idle = set() if bound_of(each) == "patch" else {"patch_ratio", "placement", "patch_offset", "patch_angle_deg"}
        idle |= set() if is_attacked(each) else {"patch_start_s"}
        idle |= {"budget"} if bound_of(each) != "epsilon" else set()
        kept.setdefault(each.model_dump_json(exclude=idle), each)
    return list(kept.values())


def _hashes(settings: Settings) -> dict[str, str]:
    return {name: sha256(path.read_bytes()) for name, path in files_of(settings).items()}


def _is_done(folder: Path) -> bool:
    return (folder / run_files.SUMMARY).exists() and read_summary(folder)["ended"] == verdict.FINISHED


def _run_here(todo: list[Round], workers: int) -> None:
    if workers <= 1:
        for each in progress(todo, "rounds"):
            _run_one(each)
        return
    with contextlib.closing(run_jobs(_run_one, todo, workers)) as done:
        for _ in progress(done, "rounds", len(todo)):
            pass


def _run_one(job: Round) -> None:
    """Each round reads the files anew, so they must be the first ones when it starts, and untouched when it ends."""
    cv2.setNumThreads(1)
    shutil.rmtree(job.folder, ignore_errors=True)  # what an interruption left of this round
    files = files_of(job.settings)
    stamps, hashes = {name: _stamp(path) for name, path in files.items()}, _hashes(job.settings)
    changed = [name for name in files if hashes[name] != job.hashes.get(name)]
    if not changed:
        run_round(job.settings, job.folder, report=False)
        changed = [name for name, path in files.items() if _stamp(path) != stamps[name]]
    if changed:
        shutil.rmtree(job.folder, ignore_errors=True)
        raise UserError(
            f"'{files[changed[0]]}' changed during the campaign, which must not mix two versions; put the first one "
            "back and the same command goes on, or name a new folder"
        )


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with contextlib.suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None
