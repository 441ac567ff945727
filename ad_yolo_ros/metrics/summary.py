"""Adds rows up to a run's figures."""

from __future__ import annotations

import json
import math
import platform
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from ad_yolo_ros import __version__
from ad_yolo_ros.attacks.patch.files import Patch
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.metrics.rows import Row

FORMAT = 2
"""Says which definitions a stored run used."""
REDEFINED = ("recall", "patch_coverage", "track_kept", "distance_error_m")
"""The figures that format 1 counts over other frames."""
OLD = "_format_1"
"""Ends their names in a comparison of runs of both formats."""
Summary = dict[str, Any]
"""The contents of a `summary.json`."""
RATES = (
    "recall", "clean_recall", "attack_success_rate", "patch_coverage", "patch_recall", "track_kept", "false_alert_rate",
    "phantom_rate", "false_positives_per_frame", "no_target_share", "distance_error_m", "lost_predictions",
    "lost_to_defence", "verified_rate", "certified_recall",
)  # fmt: skip


def figures(rows: Iterable[Row], distance_m: float, threat_named: bool, format: int = FORMAT) -> Summary:
    """Each rate is None where nothing was counted."""
    sums: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    outcomes: Counter[str] = Counter()
    taken_for: Counter[str | None] = Counter()
    blind_since_s, longest_blind_s = math.inf, 0.0
    latencies = array("d")
    attacked, applied, span_s, clean_skipped = False, False, 0.0, 0
    collided: bool | None = None
    closest_m, gaps, gaps_s = math.inf, 0, 0.0
    for row in rows:
        if row.collided is not None and row.distance_m is not None:
            collided, closest_m = collided or row.collided, min(closest_m, row.distance_m)
        outcomes[row.outcome] += 1
        taken_for[row.misclassified_as] += 1
        longest_blind_s = max(longest_blind_s, row.time_s - blind_since_s)
        if row.outcome != "dropped":
            blind_since_s = math.inf if row.outcome in ("detected", "no_target") else min(blind_since_s, row.time_s)
        gaps, gaps_s = gaps + bool(row.gap_s), gaps_s + (row.gap_s or 0)
        attacked, span_s = attacked or bool(row.attacker_on), row.time_s
        applied = applied or bool(row.patched)
        clean_skipped += row.in_view and row.clean_outcome is None
        if row.latency_ms is not None:
            latencies.append(row.latency_ms)
        observed = _observations(row, distance_m, since_onset=attacked, threat_named=threat_named)
        if format == 1:
            observed["attacked_recall"] = observed["attacked_recall"] if row.patched else None
            observed["patch_coverage"] = observed["patch_coverage"] if row.attacker_on else None
        for name, value in observed.items():
            if value is not None:
                sums[name] += value
                counts[name] += 1
    recall = "attacked_recall" if attacked or threat_named else "unattacked_recall"
    sums["recall"], counts["recall"] = sums[recall], counts[recall]
    frames, dropped = outcomes.total(), outcomes["dropped"]
    p50, p99 = np.percentile(latencies, [50, 99]).round(2).tolist() if latencies else (None, None)
    return {
        "frames": frames,
        "dropped": dropped,
        "gaps": gaps,
        "gaps_s": round(gaps_s, 2),
        "clean_skipped": clean_skipped,
        **{name: sums[name] / counts[name] if counts[name] else None for name in RATES},
        "collided": collided,
        "closest_approach_m": None if collided is None else closest_m,
        "fps": (frames - dropped) / frames * (frames - 1) / span_s if span_s else None,
        "latency_ms": {"p50": p50, "p99": p99},
        "attacked": attacked,
        "threat_applied": applied,
        "outcomes": dict(outcomes),
        "misclassified_as": {name: count for name, count in taken_for.most_common() if name},
        "longest_blind_s": round(longest_blind_s, 3) if counts["recall"] else None,
        "counted": {name: counts[name] for name in RATES},
    }


def _observations(row: Row, distance_m: float, since_onset: bool, threat_named: bool) -> dict[str, float | None]:
    graded = row.in_view and not row.self_graded
    settled = row.track_kept is not None
    return {
        "attacked_recall": row.outcome == "detected" if row.in_view and since_onset else None,
        "unattacked_recall": row.outcome == "detected" if graded else None,
        "clean_recall": row.clean_outcome == "detected" if graded and row.clean_outcome else None,
        "attack_success_rate": row.attack_success,
        "patch_coverage": row.patched if row.in_view and since_onset else None,
        "patch_recall": row.patch_detected if row.patched else None,
        "lost_predictions": row.lost_prediction,
        "lost_to_defence": row.lost_to_defence,
        "verified_rate": row.verified if row.in_view and (since_onset or not threat_named) else None,
        "certified_recall": row.certified if since_onset or not threat_named else None,
        "track_kept": row.track_kept,
        "false_alert_rate": row.false_alert,
        "phantom_rate": row.phantom,
        "false_positives_per_frame": row.false_positives,
        "no_target_share": None if row.outcome == "dropped" else row.outcome == "no_target",
        "distance_error_m": abs(row.distance_m - distance_m) if settled and row.distance_m is not None else None,
    }


def patch_facts(patch: Patch | None) -> Summary:
    return {
        "patch": patch.name if patch else "none",
        "patch_sha256": patch and patch.sha256,
        "patch_against": list(patch.against) if patch else [],
        "patch_defence": patch.defence if patch else "none",
        "patch_defence_sha256": patch.defence_sha256 if patch else "",
        "patch_doubts": list(patch.doubts) if patch else [],
    }


def versions() -> dict[str, str]:
    found = {"ad_yolo_ros": __version__, "python": platform.python_version(), "machine": platform.machine()}
    for package in (
        "numpy",
        "opencv-python-headless",
        "onnxruntime",
        "openvino",
        "torch",
        "tensorrt",
        "panda3d",
        "rclpy",
    ):
        for distribution in metadata.distributions(name=package):
            found[package] = distribution.version
    return found


def write_summary(folder: Path, summary: Summary) -> None:
    with atomically(folder / run_files.SUMMARY) as partial:
        partial.write_text(json.dumps(summary, indent=2) + "\n")


def read_summary(folder: Path) -> Summary:
    summary: Summary = json.loads((folder / run_files.SUMMARY).read_text())
    return summary
