"""`report.html`: one file that opens offline, for a run, the demo, a campaign or a labelled set."""

from __future__ import annotations

import base64
import io
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import PIL.Image

from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.run_files import ANIMATION
from ad_yolo_ros.metrics.rows import Row, read_rows
from ad_yolo_ros.metrics.summary import read_summary
from ad_yolo_ros.report import campaign_plots, plots
from ad_yolo_ros.report.campaign import shown_settings
from ad_yolo_ros.report.verdict import format_cautions, percent

MAX_PLOTTED = 3000
STILLS = 6


def _uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _write(folder: Path, template: str, **values: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("ad_yolo_ros.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters |= {
        "percent": percent,
        "uri": _uri,
        "number": lambda value, digits=1: "–" if value is None else f"{value:.{digits}f}",
    }
    (folder / run_files.REPORT).write_text(pages.get_template(template).render(**values), encoding="utf-8")


def plotted_rows(folder: Path, frames: int) -> list[Row]:
    """Of a long run, the worst of every few, so that a short failure still shows."""
    rows, ranks = read_rows(folder), {"detected": 2, "no_target": 1}
    groups = iter(lambda: list(itertools.islice(rows, frames // MAX_PLOTTED + 1)), [])
    return [min(group, key=lambda row: ranks.get(row.outcome, 0)) for group in groups]


def _animation(folder: Path) -> bytes | None:
    return (folder / ANIMATION).read_bytes() if (folder / ANIMATION).exists() else None


def _stills(animation: bytes) -> list[bytes]:
    stills = []
    with PIL.Image.open(io.BytesIO(animation)) as film:
        # More of them early, where a patch comes on and a track is lost.
        for index in np.unique(np.linspace(0, 1, STILLS) ** 2 * (getattr(film, "n_frames", 1) - 1) // 1):
            film.seek(int(index))
            film.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=85)
            stills.append(buffer.getvalue())
    return stills


def write_run_report(folder: Path, wait_for_animation: Callable[[], None] = lambda: None) -> None:
    run = read_summary(folder)
    rows = plotted_rows(folder, run["frames"])
    charts = {
        "timeline": rows and plots.timeline(rows, run["settings"]["distance_m"], run["settings"]["threshold"]),
        "path": plots.path_from_above(rows),
        "latency": rows and plots.latency(rows),
    }
    wait_for_animation()
    animation = _animation(folder)
    _write(
        folder,
        "run.html",
        run=run,
        cautions=format_cautions(run) + run["cautions"],
        animation=animation,
        stills=_stills(animation) if animation else [],
        **charts,
    )


def write_comparison_report(folder: Path, names: list[str]) -> None:
    """Sets the runs in these subfolders side by side."""
    runs = {name: read_summary(folder / name) for name in names}
    rows = {name: plotted_rows(folder / name, run["frames"]) for name, run in runs.items()}
    animations = {name: _animation(folder / name) for name in names}
    chart = plots.distances(rows, runs[names[0]]["settings"]["distance_m"])
    _write(folder, "comparison.html", runs=runs, animations=animations, distances=chart)


def write_campaign_report(folder: Path) -> None:
    campaign = read_summary(folder)
    results = campaign["results"]
    charts = {"comparison": campaign_plots.comparison(results), "sweeps": campaign_plots.sweeps(results)}
    _write(folder, "campaign.html", campaign=campaign, settings=shown_settings(results), **charts)


def write_table_report(folder: Path, template: str, **more: Any) -> None:
    _write(folder, template, summary=read_summary(folder), **more)
