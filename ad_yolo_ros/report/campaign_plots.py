"""A campaign's charts, as SVG."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.figure import Figure

from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.report.campaign import label, shown_settings
from ad_yolo_ros.report.plots import BLUE, GREEN, plain, svg

FIGURES = {"recall": BLUE, "track_kept": GREEN}
SWEPT = {"patch_ratio": "patch size", "budget": "budget", "latency_s": "latency (s)"}
MAX_BARS = 60


def comparison(results: Sequence[Summary]) -> bytes:
    """Of very many, those with the lowest recall."""
    names = shown_settings(results)
    if len(results) > MAX_BARS:
        results = sorted(results, key=lambda result: result["recall"] or 0)[:MAX_BARS]
    figure = Figure((10.5, 0.7 + 0.26 * len(results)), layout="constrained")
    panels = figure.subplots(1, len(FIGURES), sharey=True)
    for axes, (name, colour) in zip(panels, FIGURES.items(), strict=True):
        for row, result in enumerate(results):
            if result[name] is not None:
                axes.plot(result["ci95"][name], (row, row), color=colour, alpha=0.35, linewidth=5)
                axes.plot(result[name], row, "o", color=colour)
        axes.set(xlim=(-0.03, 1.03), ylim=(len(results) - 0.5, -0.5), title=name.replace("_", " "))
        axes.grid(alpha=0.25)
    panels[0].set_yticks(range(len(results)), [plain(label(result, names)) for result in results])
    return svg(figure)


def sweeps(results: Sequence[Summary]) -> dict[str, bytes]:
    names = shown_settings(results)
    return {words: _sweep(results, names, name, words) for name, words in SWEPT.items() if name in names}


def _depends_on(result: Summary, setting: str) -> bool:
    if setting == "patch_ratio":
        return result["patch"] != "none" or result["attack"] == "patch-pgd"
    return setting != "budget" or result["attack"] != "none"


def _sweep(results: Sequence[Summary], names: list[str], swept: str, words: str) -> bytes:
    figure = Figure((10.5, 3.4), layout="constrained")
    others = [name for name in names if name not in (swept, "scenario", "patch_start_s")]
    for axes, name in zip(figure.subplots(1, len(FIGURES)), FIGURES, strict=True):
        lines: dict[str, dict[float, float]] = defaultdict(dict)
        for result in results:
            if result[name] is not None and _depends_on(result, swept):
                line = lines[plain(label(result, others))]
                line[result[swept]] = min(result[name], line.get(result[swept], 1.0))
        for text, line in lines.items():
            axes.plot(*zip(*sorted(line.items()), strict=True), marker="o", label=text if name == "recall" else None)
        axes.set(xlabel=words, ylabel=name.replace("_", " "), ylim=(-0.03, 1.03))
    figure.legend(loc="outside lower center", ncols=2)
    return svg(figure)
