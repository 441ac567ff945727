"""The picture of a data set's thermal relations."""

from __future__ import annotations

import statistics
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.data.knowledge import Knowledge
from ad_yolo_ros.report.plots import BLUE, plain

MAX_CLASSES = 16


def by_warmth(knowledge: Knowledge) -> list[str]:
    """The commonest classes, warmest first."""
    common = sorted(knowledge.greys, key=lambda name: -len(knowledge.greys[name]))[:MAX_CLASSES]
    return sorted(common, key=lambda name: -statistics.fmean(knowledge.greys[name]))


def relations(knowledge: Knowledge) -> list[list[str]]:
    """A row for each pair, the most stable first, under a row of headings."""
    rows = [["mostly warmer", "than", "stability", "images"]]
    for pair in sorted(knowledge.stability, key=lambda pair: -knowledge.stability[pair]):
        differences = knowledge.differences[pair]
        names = pair if np.sign(differences).sum() >= 0 else pair[::-1]
        rows.append([*names, f"{knowledge.stability[pair]:.2f}", str(len(differences))])
    return rows


def write_relations(knowledge: Knowledge, path: Path) -> None:
    names = by_warmth(knowledge)
    figure = Figure((7 + 0.9 * len(names), 1.4 + 0.62 * len(names)), layout="constrained")
    greys, pairs = figure.subplots(1, 2, sharey=True, width_ratios=(5, 1 + 0.9 * len(names)))
    for row, name in enumerate(names):
        low, first, middle, third, high = np.percentile(knowledge.greys[name], (5, 25, 50, 75, 95))
        greys.plot((low, high), (row, row), color=BLUE, linewidth=1)
        greys.plot((first, third), (row, row), color=BLUE, linewidth=12, alpha=0.4, solid_capstyle="butt")
        greys.plot(middle, row, "o", color=BLUE)
    greys.set(xlim=(0, 255), title="Mean grey in an image: median, middle half, 5% to 95%")
    greys.set_yticks(range(len(names)), [f"{plain(name)}\n{len(knowledge.greys[name])} images" for name in names])
    signed = np.full((len(names),) * 2, np.nan)
    for (one, other), differences in knowledge.differences.items():
        if one in names and other in names:
            row, column, lead = names.index(one), names.index(other), np.sign(differences).mean()
            signed[row, column], signed[column, row] = lead, -lead
            for place in ((row, column), (column, row)):
                pairs.text(*place, f"φ {abs(lead):.2f}\nof {len(differences)}", ha="center", va="center")
    pairs.imshow(signed, cmap="coolwarm", vmin=-1.4, vmax=1.4, aspect="auto")
    pairs.set_xticks(range(len(names)), map(plain, names), rotation=20)
    pairs.set_title("How stable each order is. Red: the row is warmer")
    with atomically(path) as partial:
        figure.savefig(partial, dpi=110)
