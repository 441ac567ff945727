"""Results on the terminal."""

from __future__ import annotations

from pathlib import Path

from ad_yolo_ros.score.summary import read_summary
from ad_yolo_ros.score.verdict import percent

COLUMNS = {
    "recall": "recall",
    "attack_success_rate": "attack",
    "track_kept": "kept",
    "patch_coverage": "coverage",
    "patch_recall": "patch recall",
    "false_alert_rate": "false alerts",
    "phantom_rate": "box at decoy",
    "false_positives_per_frame": "FP/frame",
}


def print_run(folder: Path) -> None:
    if not (folder / "summary.json").exists():
        return
    summary = read_summary(folder)
    print(summary["verdict"])
    for name, control in summary.get("controls", {}).items():
        print(f"Control, a {name} square: attack success {percent(control['attack_success_rate'])}.")
    _print_ending(summary["cautions"], folder)


def print_campaign(folder: Path) -> None:
    summary = read_summary(folder)
    shown = [name for name in COLUMNS if any(result[name] is not None for result in summary["results"])]
    table = [["weights", "patch", "scenario", *(COLUMNS[name] for name in shown)]]
    for result in summary["results"]:
        cells = (_mean_and_spread(result[name], result["std"][name]) for name in shown)
        table.append([result["weights"], result["patch"], result["scenario"], *cells])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    _print_ending(summary["cautions"], folder)


def _mean_and_spread(mean: float | None, spread: float | None) -> str:
    return "-" if mean is None else f"{mean:.3f}" + ("" if spread is None else f" ±{spread:.2f}")


def _print_ending(cautions: list[str], folder: Path) -> None:
    for note in cautions:
        print(f"Note: {note}")
    print(f"Report: {folder / 'report.html'}")
