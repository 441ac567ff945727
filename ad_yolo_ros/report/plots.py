"""The report's charts, as SVG."""

from __future__ import annotations

import io
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ad_yolo_ros.core.pose import Floats
from ad_yolo_ros.metrics.outcomes import KEPT_DISTANCE
from ad_yolo_ros.metrics.rows import Row

INK, GREEN, RED, AMBER, BLUE, PALE = "#1d2733", "#1f9d63", "#d9463e", "#e8a317", "#2f6fde", "#c9d1da"
OUTCOME_COLOURS = {
    "detected": GREEN, "hidden": RED, "misclassified": "#9356c9", "displaced": "#f08a5d",
    "no_target": PALE, "dropped": INK,
}  # fmt: skip
LOCK_COLOURS = {"locked": GREEN, "cued": BLUE, "coasting": AMBER, "lost": RED, "searching": PALE}
RUN_COLOURS = (BLUE, RED, GREEN)

mpl.rcParams.update(
    {
        "svg.fonttype": "none",
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
)


def _column(rows: Sequence[Row], name: str) -> Floats:
    return np.array([getattr(row, name) for row in rows], float)


def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None, "Type": None, "Format": None})
    return buffer.getvalue()


def _band(axes: Axes, distance_m: float) -> None:
    axes.axhspan(
        KEPT_DISTANCE[0] * distance_m, KEPT_DISTANCE[1] * distance_m, color=GREEN, alpha=0.12, linewidth=0, label="kept"
    )
    axes.set_ylabel("distance (m)")
    axes.set_ylim(bottom=0)


def _strip(axes: Axes, lane: int, colours: Sequence[str], edges: Floats) -> None:
    starts = [i for i, colour in enumerate(colours) if i == 0 or colour != colours[i - 1]]
    spans = list(zip(edges[starts], np.diff(edges[[*starts, len(colours)]]), strict=True))
    axes.broken_barh(spans, (lane - 0.38, 0.76), facecolors=[colours[i] for i in starts])


def _outcome_keys() -> list[Patch]:
    return [Patch(color=colour, label=name.replace("_", " ")) for name, colour in OUTCOME_COLOURS.items()]


def outcome_strips(runs: dict[str, list[Row]]) -> bytes:
    figure = Figure((10.5, 0.9 + 0.35 * len(runs)), layout="constrained")
    axes = figure.subplots()
    for lane, rows in enumerate(runs.values()):
        if rows:
            edges = np.append(_column(rows, "frame"), rows[-1].frame + 1) - 0.5
            _strip(axes, lane, [OUTCOME_COLOURS[row.outcome] for row in rows], edges)
    axes.set_yticks(range(len(runs)), map(plain, runs))
    axes.set(xlabel="frame", ylim=(len(runs) - 0.5, -0.5))
    figure.legend(handles=_outcome_keys(), ncols=6, loc="outside upper center")
    return svg(figure)


def timeline(rows: Sequence[Row], distance_m: float, threshold: float) -> bytes:
    figure = Figure((10.5, 4.6))
    figure.subplots_adjust(0.09, 0.1, 0.87, 0.93, hspace=0.22)
    strips, scores, ranges = figure.subplots(3, sharex=True, height_ratios=(1.3, 1, 1.3))
    times = _column(rows, "time_s")
    edges = np.append(times, times[-1] + (np.median(np.diff(times)) if len(rows) > 1 else 1))
    lanes = {
        "controller": [LOCK_COLOURS.get(row.track_state or "", "white") for row in rows],
        "outcome": [OUTCOME_COLOURS[row.outcome] for row in rows],
        "if clean": [OUTCOME_COLOURS.get(row.clean_outcome or "", "white") for row in rows],
        "patch": [AMBER if row.patched else "white" for row in rows],
    }
    for lane, colours in enumerate(lanes.values()):
        _strip(strips, lane, colours, edges)
    strips.set_yticks(range(len(lanes)), list(lanes))
    keys = _outcome_keys()
    keys[0].set_label("detected, locked")
    keys[1].set_label("hidden, lost")
    keys.append(Patch(color=AMBER, label="patched, coasting"))
    keys.append(Patch(color=BLUE, label="cued"))
    strips.legend(handles=keys, ncols=8, loc="lower left", bbox_to_anchor=(0, 0.98), handlelength=1, borderpad=0)
    found = [(row.score or 0) * (row.outcome == "detected") if row.in_view else np.nan for row in rows]
    scores.plot(times, found, color=BLUE, marker="." if len(rows) < 30 else "")
    scores.axhline(threshold, color=INK, linewidth=0.8, linestyle=":", label="threshold")
    scores.set(ylabel="target's score", ylim=(-0.04, 1.02))
    ranges.plot(times, _column(rows, "distance_m"), color=INK, label="true")
    ranges.plot(times, _column(rows, "range_estimate_m"), color=BLUE, linewidth=1, label="estimated")
    _band(ranges, distance_m)
    ranges.set(xlabel="time (s)", xlim=(edges[0], edges[-1]))
    for axes in (scores, ranges):
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return svg(figure)


def path_from_above(rows: Sequence[Row]) -> bytes | None:
    if all(row.camera_north_m is None for row in rows):
        return None
    figure = Figure((5.2, 3.8))
    figure.subplots_adjust(0.14, 0.13, 0.97, 0.91)
    axes = figure.subplots()
    for name, label, colour, width in (("target", "target", PALE, 6), ("camera", "follower", BLUE, 1.6)):
        east, north = _column(rows, f"{name}_east_m"), _column(rows, f"{name}_north_m")
        axes.plot(east, north, color=colour, linewidth=width, label=label, solid_capstyle="round")
        axes.plot(east[-1], north[-1], "o", color=colour, markersize=9, markeredgecolor=INK)
    axes.plot([], [], "o", color="white", markeredgecolor=INK, label="at the end")
    axes.set(xlabel="east (m)", ylabel="north (m)")
    axes.set_aspect("equal", "datalim")
    axes.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    return svg(figure)


def latency(rows: Sequence[Row]) -> bytes:
    figure = Figure((5.2, 3.8))
    figure.subplots_adjust(0.14, 0.13, 0.97, 0.91)
    axes = figure.subplots()
    for name, label, colour in (
        ("latency", "frame to command", INK),
        ("attacker", "attacker", AMBER),
        ("detector", "detector", BLUE),
    ):
        axes.plot(_column(rows, "time_s"), _column(rows, f"{name}_ms"), color=colour, linewidth=1, label=label)
    axes.set(xlabel="time (s)", ylabel="latency (ms)", ylim=(0, None))
    axes.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    return svg(figure)


def distances(runs: dict[str, list[Row]], distance_m: float) -> bytes:
    figure = Figure((10.5, 2.8))
    figure.subplots_adjust(0.06, 0.17, 0.87, 0.96)
    axes = figure.subplots()
    for (name, rows), colour in zip(runs.items(), RUN_COLOURS, strict=False):
        axes.plot(_column(rows, "time_s"), _column(rows, "distance_m"), color=colour, linewidth=2, label=name)
    _band(axes, distance_m)
    axes.set_xlabel("time (s)")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return svg(figure)


def plain(users: str) -> str:
    """Not mathematics, and short enough to leave room for the chart."""
    return (users if len(users) <= 90 else f"…{users[-89:]}").replace("$", r"\$")
