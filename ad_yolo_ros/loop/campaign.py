"""Many lockstep rounds, with mean and standard deviation for each combination of settings."""

from __future__ import annotations

import json
import multiprocessing
import shutil
import signal
import statistics
from pathlib import Path

import cv2

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.attack.patches import patch_of
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import finish, resumable_folder
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.loop.lockstep import run_round
from ad_yolo_ros.loop.stages import check
from ad_yolo_ros.score import verdict
from ad_yolo_ros.score.report import write_campaign_report
from ad_yolo_ros.score.summary import FORMAT, RATES, Summary, read_summary, versions, write_summary


def campaign(combinations: list[Settings], rounds: int) -> Path:
    """Round `i` of each combination has seed `seed + i`. The same command takes up an interrupted campaign."""
    first = combinations[0]
    if not first.simulated or not first.duration_s:
        raise UserError("a campaign needs a simulator as source, and a duration_s above 0; for a recording, use replay")
    for settings in combinations:
        check(settings)
    if first.source_kind == "airsim":
        with Bridge(first.address, first) as bridge:
            bridge.check()
    folder = resumable_folder(
        first.out, "campaign", json.dumps([[_fingerprint(each) for each in combinations], rounds])
    )
    seeds = list(range(first.seed, first.seed + rounds))
    jobs = [
        [
            (
                settings.but(seed=seed, threads=settings.threads or 1),
                folder / "rounds" / f"{index}-{settings.scenario}-{seed}",
            )
            for seed in seeds
        ]
        for index, settings in enumerate(combinations, start=1)
    ]
    todo = [job for row in jobs for job in row if not _is_done(job[1])]
    _run_all(todo, min(cores(), len(todo)) if first.source_kind == "builtin" else 1)
    summaries = [[read_summary(path) for _, path in row] for row in jobs]
    results = [_result(row) for row in summaries]
    write_summary(
        folder,
        {
            "format": FORMAT,
            "verdict": _worst_case(results),
            "cautions": _cautions(results, summaries),
            "seeds": seeds,
            "results": results,
            "settings": first.model_dump(exclude={"weights", "patch", "scenario"}),
            "versions": versions(),
        },
    )
    write_campaign_report(folder)
    finish(folder)
    return folder


def _fingerprint(settings: Settings) -> list[object]:
    patch = patch_of(settings)
    return [settings.model_dump(), read_model(settings.weights, settings.class_names).sha256, patch and patch.sha256]


def _is_done(folder: Path) -> bool:
    return (folder / "summary.json").exists() and read_summary(folder)["ended"] == verdict.FINISHED


def _run_all(jobs: list[tuple[Settings, Path]], workers: int) -> None:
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


def _result(rounds: list[Summary]) -> Summary:
    first = rounds[0]
    values = {name: [each[name] for each in rounds if each[name] is not None] for name in RATES}
    return {
        **{name: first[name] for name in ("weights", "patch", "weights_sha256", "patch_sha256")},
        **{name: first["settings"][name] for name in ("scenario", "placement")},
        **{name: first["models"][0][name] for name in ("runtime", "precision", "device")},
        "rounds": len(rounds),
        "frames": sum(each["frames"] for each in rounds),
        **{name: statistics.fmean(found) if found else None for name, found in values.items()},
        "std": {name: statistics.stdev(found) if len(found) > 1 else None for name, found in values.items()},
        "rounds_counted": {name: len(found) for name, found in values.items()},
    }


def _label(result: Summary) -> str:
    return f"{result['weights']}, patch {result['patch']}, {result['scenario']}"


def _worst_case(results: list[Summary]) -> str:
    worst = min((result for result in results if result["recall"] is not None), key=lambda r: r["recall"], default=None)
    if worst is None:
        return "Nothing was scored, so this campaign shows nothing about the detector."
    return (
        f"Worst case: recall {verdict.percent(worst['recall'])}, track kept "
        f"{verdict.percent(worst['track_kept'])} ({_label(worst)})."
    )


def _cautions(results: list[Summary], summaries: list[list[Summary]]) -> list[str]:
    notes = [note for row in summaries for note in verdict.model_cautions(row[0]) + verdict.patch_cautions(row[0])]
    for result in results:
        if result["patch_coverage"] is not None and result["patch_coverage"] < 0.95:
            notes.append(
                f"{_label(result)}: the target bore the patch in only "
                f"{verdict.percent(result['patch_coverage'])} of in-view frames."
            )
        if (counted := result["rounds_counted"]["recall"]) < result["rounds"]:
            notes.append(
                f"{_label(result)}: only {counted} of {result['rounds']} rounds had a frame to count for recall."
            )
    return list(dict.fromkeys(notes))
