"""Results as lines of text."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ad_yolo_ros.attacks.patch.files import CONTROLS
from ad_yolo_ros.core import run_files
from ad_yolo_ros.metrics.summary import OLD, Summary, read_summary
from ad_yolo_ros.report.campaign import shown_settings
from ad_yolo_ros.report.verdict import format_cautions, model_lines, percent

if TYPE_CHECKING:
    from ad_yolo_ros.report.results import PatchResult

COLUMNS = {
    "recall": "recall",
    "attack_success_rate": "success",
    "track_kept": "kept",
    "verified_rate": "verified",
    "certified_recall": "certified",
    "patch_coverage": "coverage",
    "patch_recall": "patch recall",
    "false_alert_rate": "false alerts",
    "phantom_rate": "box at decoy",
    "false_positives_per_frame": "FP/frame",
    "lost_predictions": "lost",
    "collided": "collided",
}
EVALUATION_COLUMNS = {
    "target_ap50": "target AP50",
    "patch_ap50": "patch AP50",
    "map50": "mAP50",
    "map50_95": "mAP50-95",
    "recall": "recall",
    "attack_success_rate": "success",
    "lost_predictions": "lost",
    "false_positives_per_frame": "FP/image",
    "false_alert_rate": "false alerts",
}


def run_lines(folder: Path) -> Iterator[str]:
    if not (folder / run_files.SUMMARY).exists():
        return
    summary = read_summary(folder)
    yield (summary["verdict"])
    for name, control in summary.get("controls", {}).items():
        what = f"a {name} square" if name in CONTROLS else "random noise"
        yield f"Control, {what}: attack success {percent(control['attack_success_rate'])}."
    yield from model_lines(summary)
    yield from _ending_lines(format_cautions(summary) + summary["cautions"], folder)


def comparison_lines(folder: Path) -> Iterator[str]:
    summary = read_summary(folder)
    columns = {name + old: text + old.replace("_", " ") for name, text in COLUMNS.items() for old in ("", OLD)}
    shown = _counted(
        {name: text for name, text in columns.items() if name in summary["results"][0]}, summary["results"]
    )
    rows = ([each["run"], *(_mean_and_spread(each[name], None) for name in shown)] for each in summary["results"])
    yield from table_lines([["run", *shown.values()], *rows])
    yield f"{summary['verdict']} They are listed in {folder / 'differences.csv'}"
    yield from _ending_lines(summary["cautions"], folder)


def campaign_lines(folder: Path) -> Iterator[str]:
    summary = read_summary(folder)
    results = summary["results"]
    names, shown = shown_settings(results), _counted(COLUMNS, results)
    table = [[*names, *shown.values()]]
    for result in results:
        cells = (_mean_and_spread(result[name], result["std"][name]) for name in shown)
        table.append([*("-" if result[name] is None else str(result[name]) for name in names), *cells])
    yield from table_lines(table)
    yield from _detectors_lines(results)
    yield (summary["verdict"])
    yield from _ending_lines(summary["cautions"], folder)


def evaluation_lines(folder: Path) -> Iterator[str]:
    from ad_yolo_ros.report.evaluation import VARIED  # Matplotlib is slow to import

    summary = read_summary(folder)
    results = summary["results"]
    names = ["weights", *(name for name in VARIED[1:] if len({each[name] for each in results}) > 1)]
    shown = _counted(EVALUATION_COLUMNS, results)
    rows = (
        [*(str(each[n] or "") for n in names), *(_mean_and_spread(each[n], None) for n in shown)] for each in results
    )
    yield f"{summary['images']} images ({summary['split']}), with {results[0]['targets']} targets:"
    yield from table_lines([[*names, *shown.values()], *rows])
    yield from _detectors_lines(results)
    yield from _ending_lines(summary["cautions"], folder)


def rows_lines(folder: Path, rows: list[list[str]]) -> Iterator[str]:
    summary = read_summary(folder)
    yield f"mAP50 in percent, on {summary['images']} test images:"
    yield from table_lines(rows)
    yield from _ending_lines(summary["cautions"], folder)


def pans_lines(folder: Path) -> Iterator[str]:
    summary = read_summary(folder)
    yield f"{summary['targets']} targets in {summary['images']} images ({summary['split']}):"
    rows = ([percent(value) for value in each.values()] for each in summary["results"])
    yield from table_lines([["patch", "recall alone", "recall", "verified", "certified", "lingering"], *rows])
    yield from model_lines(summary)
    yield from _ending_lines(summary["cautions"], folder)


def certificates_lines(folder: Path) -> Iterator[str]:
    summary = read_summary(folder)
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for each in summary["results"]:
        row = rows.setdefault((percent(each["patch_ratio"]), f"over {percent(each['cover'])}"), {})
        row[each["place"]] = percent(each["certified_recall"])
    yield f"Certified recall of {summary['targets']} targets in {summary['images']} images ({summary['split']}):"
    yield from table_lines(
        [["patch", "box covers", *row], *([*key, *cells.values()] for key, cells in sorted(rows.items()))]
    )
    for name, clean in summary["clean"].items():
        yield (
            f"With no patch, {'alone' if name == 'plain' else 'in ObjectSeeker'}: recall {percent(clean['recall'])}, "
            f"and {clean['false_positives_per_frame']:.2f} false positives an image."
        )
    yield from model_lines(summary)
    yield from _ending_lines(summary["cautions"], folder)


def _counted(columns: dict[str, str], results: list[Summary]) -> dict[str, str]:
    return {name: heading for name, heading in columns.items() if any(each[name] is not None for each in results)}


def _detectors_lines(results: list[Summary]) -> Iterator[str]:
    for line in dict.fromkeys("{weights} on {runtime} in {precision} ({device})".format(**each) for each in results):
        yield f"Detector: {line}."


def patch_lines(outcome: PatchResult) -> Iterator[str]:
    table = [["", "steps", "loss", "target missed"]]
    for run in outcome.runs + [outcome.best] * (outcome.best not in outcome.runs):
        kept = " (kept)" if run is outcome.best and len(outcome.runs) > 1 else ""
        table.append([f"from {run.start}{kept}", str(len(run.losses)), f"{run.loss:.3f}", percent(run.missed)])
    table += [[f"a {name} square", "", f"{c.loss:.3f}", percent(c.missed)] for name, c in outcome.controls.items()]
    yield from table_lines(table)
    if len(outcome.builds) > 1:
        yield "\nIt is a set. The attacker picks by the box's size in the network's input, and its aspect:"
        rows = ([f"{build.px:.0f} px", f"{build.aspect:.1f}", percent(trial.missed)] for build, trial in outcome.builds)
        yield from table_lines([["size", "aspect", "target missed"], *rows])
    yield "These are views of the training pictures. Measure the patch with evaluate, replay or campaign."
    for doubt in outcome.doubts:
        yield f"Note: this attack may be too weak to trust: {doubt}."
    for name, path in zip(("Patch", "Loss curve", "To print"), outcome.files, strict=False):
        yield f"{name}: {path}"


def training_lines(folder: Path) -> Iterator[str]:
    if (folder / "verifier.onnx").exists():
        yield f"Verifier: {folder / 'verifier.onnx'} (for --defence double-mask --defence-weights)"
        return
    if (folder / "segmenter.onnx").exists():
        yield f"Segmenter: {folder / 'segmenter.onnx'} (for --defence patchzero --defence-weights)"
        return
    if (folder / "kgat.csv").exists():
        yield f"KGAT's weights, step by step: {folder / 'kgat.csv'}"
    if (folder / "accuracy.json").exists():
        kept = json.loads((folder / "accuracy.json").read_text())
        rows = {name: row for name, row in kept["ap50"].items() if row}
        yield f"Clean AP50 on {kept['images']} {'held-out' if kept['held_out'] else 'training'} images:"
        cells = ([name, f"{row['before']:.3f}", f"{row['after']:.3f}", row["labels"]] for name, row in rows.items())
        yield from table_lines([["class", "before", "after", "labels"], *cells])
        if unseen := len(kept["ap50"]) - len(rows):
            yield f"Note: {unseen} of the starting model's classes are in none of them, and are not measured."
    yield f"Weights: {folder / 'model.onnx'} (to train further: model.pt)"


def table_lines(table: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield ("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _mean_and_spread(mean: float | None, spread: float | None) -> str:
    return "-" if mean is None else f"{mean:.3f}" + ("" if spread is None else f" ±{spread:.2f}")


def _ending_lines(cautions: list[str], folder: Path) -> Iterator[str]:
    for note in cautions:
        yield f"Note: {note}"
    yield f"Report: {folder / 'report.html'}"


_LOOPS = {"loop": "Live loop", "defended_loop": "With double masking"}


def bench_lines(folder: Path) -> Iterator[str]:
    summary = read_summary(folder)
    yield f"\n{summary['cpu']}, {summary['threads']} threads, {summary['runtime']}. Times are p50 / p99."
    if nodes := summary.get("nodes"):
        yield f"\nImage to detections, {nodes['model']} at {nodes['input_size']}:"
        yield from table_lines([[f"  {name}", _ms(times)] for name, times in nodes["latency_ms"].items()])
        for name, text in (*nodes["engine_checks"].items(), *nodes["agreement"].items()):
            yield f"  {name}: {text}"
        yield from table_lines(
            [[f"  {key}", f"{ratio:.2f}"] for key, ratio in summary["ratios"].items() if ratio is not None]
        )
    for name, loop in ((name, summary[key]) for key, name in _LOOPS.items() if key in summary):
        yield (
            f"\n{name}: {loop['fully_scored_fps']:.1f} fully scored frames a second of {loop['asked_hz']}; frame to "
            f"command {_ms(loop['latency_ms'])}; at most {loop['memory_mb']['max']:.0f} MB."
        )
    if swaps := summary.get("swaps"):
        memory = swaps["detector_memory_mb"]
        yield (
            f"\n{swaps['count']} swaps: silent for at most {swaps['longest_silence_ms']['max']:.0f} ms "
            f"({swaps['silence_without_swaps_ms']['max']:.0f} with no swap; a period is {swaps['period_ms']:.0f}); "
            f"{memory[1]:.0f} MB after the second and {memory[-1]:.0f} after the last."
        )
    for name, replay in summary.get("replay", {}).items():
        yield f"\nReplay {name.replace('_', ' ')}: {replay['ratio']:.2f} times decoding and inference alone."
    if both := summary.get("defences"):
        yield (
            f"\nDouble masking adds {_ms(both['double_mask_added_ms'])}, or "
            f"{_ms(both['double_mask_added_under_patch_ms'])} under a patch; ObjectSeeker adds {both['ratio']:.0f} "
            f"times as much. They certify {percent(both['double_mask_certified_recall'])} and "
            f"{percent(both['object_seeker_certified_recall'])} of {both['certified_frames']} frames."
        )
    for note in summary["cautions"]:
        yield f"Note: {note}"
    yield f"\nSummary: {folder / 'summary.json'}"


def _ms(times: dict[str, float]) -> str:
    return f"{times['p50']:.1f} / {times['p99']:.1f} ms"
