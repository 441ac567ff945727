"""Many lockstep rounds for each combination of settings, on this machine's cores or on a Dask cluster."""

from __future__ import annotations

import json
import multiprocessing
import shutil
import signal
from pathlib import Path

import cv2

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.attack.patches import patch_of
from ad_yolo_ros.attack.perturbations import BOUNDED, CONTROL
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import finish, resumable_folder, sha256
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.loop.cluster import connected, files_of, run_on_cluster
from ad_yolo_ros.loop.lockstep import run_round
from ad_yolo_ros.loop.stages import check, is_attacked
from ad_yolo_ros.score import results, verdict
from ad_yolo_ros.score.report import write_campaign_report
from ad_yolo_ros.score.summary import FORMAT, read_summary, versions, write_summary

MAX_ROUNDS = 100_000
"""Over all combinations."""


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
    seeds = list(range(first.seed, first.seed + rounds))
    with connected(scheduler) as client:
        job = json.dumps([FORMAT, [_fingerprint(each) for each in combinations], rounds])
        folder = resumable_folder(first.out, "campaign", job)
        jobs = [
            [
                (each.but(seed=seed, threads=each.threads or 1), folder / "rounds" / f"{index}-{each.scenario}-{seed}")
                for seed in seeds
            ]
            for index, each in enumerate(combinations, start=1)
        ]
        todo = [job for row in jobs for job in row if not _is_done(job[1])]
        if client:
            run_on_cluster(client, todo)
        else:
            _run_here(todo, min(workers or cores(), len(todo)) if first.source_kind == "builtin" else 1)
    found = [results.result_of([read_summary(path) for _, path in row]) for row in jobs]
    write_summary(
        folder,
        {
            "format": FORMAT,
            "verdict": results.worst_case(found),
            "cautions": results.cautions(found, [read_summary(row[0][1]) for row in jobs]),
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
        pastes = patch_of(each) is not None or each.attack == "patch-pgd"
        idle = set() if pastes else {"patch_ratio", "placement", "patch_offset", "patch_angle_deg"}
        idle |= set() if is_attacked(each) else {"patch_start_s"}
        idle |= {"budget"} if each.attack not in (*BOUNDED, CONTROL) else set()
        kept.setdefault(each.model_dump_json(exclude=idle), each)
    return list(kept.values())


def _fingerprint(settings: Settings) -> list[object]:
    return [settings.model_dump(), [sha256(path.read_bytes()) for path in files_of(settings).values()]]


def _is_done(folder: Path) -> bool:
    return (folder / run_files.SUMMARY).exists() and read_summary(folder)["ended"] == verdict.FINISHED


def _run_here(jobs: list[tuple[Settings, Path]], workers: int) -> None:
    if workers <= 1:
        for job in progress(jobs, "rounds"):
            _run_one(job)
        return
    # Workers leave Ctrl-C to this process, which ends them as it leaves the block.
    with multiprocessing.get_context("spawn").Pool(workers, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        for _ in progress(pool.imap_unordered(_run_one, jobs), "rounds", len(jobs)):
            pass


def _run_one(job: tuple[Settings, Path]) -> None:
    cv2.setNumThreads(1)
    settings, folder = job
    shutil.rmtree(folder, ignore_errors=True)  # what an interruption left of this round
    run_round(settings, folder, report=False)
