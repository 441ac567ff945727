"""Results on the terminal."""

from __future__ import annotations

from pathlib import Path

from ad_yolo_ros.score.summary import read_summary
from ad_yolo_ros.score.verdict import model_lines, percent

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
    print(*model_lines(summary), sep="\n")
    _print_ending(summary["cautions"], folder)


def print_campaign(folder: Path) -> None:
    summary = read_summary(folder)
    shown = [name for name in COLUMNS if any(result[name] is not None for result in summary["results"])]
    table = [["weights", "patch", "scenario", *(COLUMNS[name] for name in shown)]]
    for result in summary["results"]:
        cells = (_mean_and_spread(result[name], result["std"][name]) for name in shown)
        table.append([result["weights"], result["patch"], result["scenario"], *cells])
    print_table(table)
    for line in dict.fromkeys(
        "{weights} on {runtime} in {precision} ({device})".format(**r) for r in summary["results"]
    ):
        print(f"Detector: {line}.")
    _print_ending(summary["cautions"], folder)


def print_table(table: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _mean_and_spread(mean: float | None, spread: float | None) -> str:
    return "-" if mean is None else f"{mean:.3f}" + ("" if spread is None else f" ±{spread:.2f}")


def _print_ending(cautions: list[str], folder: Path) -> None:
    for note in cautions:
        print(f"Note: {note}")
    print(f"Report: {folder / 'report.html'}")


def print_bench(folder: Path) -> None:
    summary = read_summary(folder)
    print(f"\n{summary['cpu']}, {summary['threads']} threads, {summary['runtime']}. Times are p50 / p99.")
    if nodes := summary.get("nodes"):
        print(f"\nImage to detections, {nodes['model']} at {nodes['input_size']}:")
        print_table([[f"  {name}", _ms(times)] for name, times in nodes["latency_ms"].items()])
        for name, text in (*nodes["engine_checks"].items(), *nodes["agreement"].items()):
            print(f"  {name}: {text}")
        print_table([[f"  {key}", f"{ratio:.2f}"] for key, ratio in summary["ratios"].items() if ratio is not None])
    if loop := summary.get("loop"):
        print(
            f"\nLive loop: {loop['fully_scored_fps']:.1f} fully scored frames a second of {loop['asked_hz']}; frame to "
            f"command {_ms(loop['latency_ms'])}; at most {loop['memory_mb']['max']:.0f} MB."
        )
    if swaps := summary.get("swaps"):
        memory = swaps["detector_memory_mb"]
        print(
            f"\n{swaps['count']} swaps: silent for at most {swaps['longest_silence_ms']['max']:.0f} ms "
            f"({swaps['silence_without_swaps_ms']['max']:.0f} with no swap; a period is {swaps['period_ms']:.0f}); "
            f"{memory[1]:.0f} MB after the second and {memory[-1]:.0f} after the last."
        )
    for name, replay in summary.get("replay", {}).items():
        print(f"\nReplay {name.replace('_', ' ')}: {replay['ratio']:.2f} times decoding and inference alone.")
    for note in summary["cautions"]:
        print(f"Note: {note}")
    print(f"\nSummary: {folder / 'summary.json'}")


def _ms(times: dict[str, float]) -> str:
    return f"{times['p50']:.1f} / {times['p99']:.1f} ms"
