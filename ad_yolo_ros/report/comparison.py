"""`ad-yolo compare`: runs side by side, and the frames on which they differ."""

from __future__ import annotations

import csv
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.data.samples import spread
from ad_yolo_ros.metrics.rows import Row, as_cell, read_rows
from ad_yolo_ros.metrics.summary import OLD, RATES, REDEFINED, Summary, write_summary
from ad_yolo_ros.report import draw, plots, verdict
from ad_yolo_ros.report.html import plotted_rows, write_table_report
from ad_yolo_ros.report.run_summary import summary_of

MAX_RUNS, MAX_STRETCHES, STILLS = 12, 200, 6
UNREMARKABLE = {"out", "namespace", "threads", "params_file"}


@dataclass
class Stretch:
    """Frames in a row with the same outcomes. An outcome is empty where a run has no such frame."""

    first: int
    last: int
    outcomes: tuple[str, ...]
    rows: Sequence[Row | None]


def compare(folders: Sequence[Path], out: str | None) -> Path:
    """Frames are matched by their number."""
    if not 2 <= len(set(map(Path.resolve, folders))) == len(folders) <= MAX_RUNS:
        raise UserError(f"compare takes from 2 to {MAX_RUNS} different run folders")
    short = len({folder.resolve().name for folder in folders}) == len(folders)
    named = {folder.resolve().name if short else str(folder): folder for folder in folders}
    runs = {name: summary_of(folder) for name, folder in named.items()}
    folder, longest, differing, frames = new_folder(out, "comparison"), list[Stretch](), 0, 0
    with (folder / "differences.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["first_frame", "last_frame", *map(as_cell, named)])
        for stretch in _stretches(folders):
            frames += stretch.last - stretch.first + 1
            if len(set(stretch.outcomes)) > 1:
                differing += stretch.last - stretch.first + 1
                writer.writerow([stretch.first, stretch.last, *stretch.outcomes])
                longest.append(stretch)
                if len(longest) > 2 * MAX_STRETCHES:
                    longest = _longest(longest)
    settings, mixed = _differing_settings(runs), len({run["format"] for run in runs.values()}) > 1
    runs = {name: _set_apart(run) for name, run in runs.items()} if mixed else runs
    rates = (*RATES, *(name + OLD for name in REDEFINED if mixed))
    summary = {
        "format": max(run["format"] for run in runs.values()),
        "verdict": f"The outcomes differ on {differing} of {frames} frames.",
        "cautions": _cautions(runs, settings),
        "frames": frames,
        "differing": differing,
        "results": [
            {"run": name, "format": run["format"], **{rate: run.get(rate) for rate in rates}}
            for name, run in runs.items()
        ],
    }
    write_summary(folder, summary)
    strips = plots.outcome_strips({name: plotted_rows(named[name], run["frames"]) for name, run in runs.items()})
    shown, same_pictures = _longest(longest), not {"source", "topic"} & settings.keys()
    stills = _stills(next(iter(runs.values())), spread(shown, STILLS)) if same_pictures else {}
    write_table_report(
        folder, "differences.html", runs=runs, settings=settings, strips=strips, stretches=shown, stills=stills
    )
    return folder


def _set_apart(run: Summary) -> Summary:
    """Gives the figures that format 1 defined otherwise names of their own, so that no column holds both kinds."""

    def renamed(values: Summary) -> Summary:
        used, unused = (OLD, "") if run["format"] == 1 else ("", OLD)
        return values | {name + used: values[name] for name in REDEFINED} | {name + unused: None for name in REDEFINED}

    return renamed(run) | {"counted": renamed(run["counted"])}


def _longest(stretches: list[Stretch]) -> list[Stretch]:
    kept = heapq.nlargest(MAX_STRETCHES, stretches, key=lambda each: each.last - each.first)
    return sorted(kept, key=lambda each: each.first)


def _stretches(folders: Sequence[Path]) -> Iterator[Stretch]:
    tagged = (zip(itertools.repeat(index), read_rows(folder)) for index, folder in enumerate(folders))
    stretch = None
    for frame, group in itertools.groupby(heapq.merge(*tagged, key=lambda pair: pair[1].frame), lambda p: p[1].frame):
        found = dict(group)
        rows = [found.get(index) for index in range(len(folders))]
        outcomes = tuple(row.outcome if row else "" for row in rows)
        if stretch and (stretch.outcomes, stretch.last + 1) == (outcomes, frame):
            stretch.last = frame
            continue
        yield from [stretch] if stretch else ()
        stretch = Stretch(frame, frame, outcomes, rows)
    yield from [stretch] if stretch else ()


def _differing_settings(runs: Mapping[str, Summary]) -> dict[str, list[object]]:
    shared = [name for name in next(iter(runs.values()))["settings"] if name not in UNREMARKABLE]
    values = {name: [run["settings"].get(name) for run in runs.values()] for name in shared}
    return {name: found for name, found in values.items() if len(set(map(str, found))) > 1}


def _cautions(runs: Mapping[str, Summary], settings: Mapping[str, object]) -> list[str]:
    notes = [f"{name}: {note}" for name, run in runs.items() for note in verdict.format_cautions(run) + run["cautions"]]
    if {"source", "topic", "scenario"} & settings.keys() or any(run["source_kind"] != "file" for run in runs.values()):
        notes.insert(0, "These runs did not replay one recording, so frames of one number are not the same picture.")
    if "threshold" in settings:
        notes.insert(0, "The thresholds differ, so the rates do not compare the detectors fairly.")
    return notes


def _stills(run: Summary, stretches: Sequence[Stretch]) -> dict[int, list[bytes]]:
    """Each run's box on the first frame of these stretches, if the recording is still there."""
    wanted, given, stills = {each.first: each for each in stretches}, run["settings"], {}
    path = Path(given["source"])
    if wanted and run["source_kind"] == "file" and (path.is_file() or path.is_dir()):  # a camera has moved on
        shots = Recording(parse({"source": given["source"], "topic": given["topic"], "frames": f":{max(wanted)}"}))
        for number, shot in (pair for pair in shots if pair[0] in wanted):
            stills[number] = [_still(shot.frame.image, row, given["target"]) for row in wanted[number].rows if row]
    return stills


def _still(image: np.typing.NDArray[np.uint8], row: Row, target: str) -> bytes:
    edges, label = (
        (row.x1, row.y1, row.x2, row.y2),
        row.misclassified_as or "other" if row.outcome == "misclassified" else target,
    )
    found = [Detection(Box(*(edge or 0 for edge in edges)), label, row.score)] if row.score is not None else []
    return draw.jpeg(draw.still(image, found, row, target))
