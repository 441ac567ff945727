"""What `replay` takes, beside the least that it could: decoding, and the inferences that it cannot do without."""

from __future__ import annotations

import time
from pathlib import Path

from ad_yolo_ros.bench.materials import SEED
from ad_yolo_ros.bench.processes import percentiles
from ad_yolo_ros.config.settings import Settings, parse
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.evaluation.replay import replay
from ad_yolo_ros.metrics.rows import read_rows
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.runner.lockstep import run_round


def replays(settings: Settings, count: int, folder: Path) -> Summary:
    """On a bag of one round. Replay's time includes loading the model and writing the report."""
    common = {"weights": "baseline", "runtime": settings.runtime}
    flight = parse(common | {"patch": "none", "seed": SEED, "duration_s": count / 10, "record": True})
    run_round(flight, folder / "flight", report=False)
    common["source"] = str(folder / "flight/bag")
    return {
        name: _one(parse(common | {"patch": patch, "out": str(folder / name)}))
        for name, patch in (("with_patch_and_controls", "baseline"), ("without_patch", "none"))
    }


def _one(settings: Settings) -> Summary:
    began = time.perf_counter()
    out = replay(settings)
    replay_s = time.perf_counter() - began
    rows = list(read_rows(out))
    altered = [row for each in (out, *out.glob("controls/*")) for row in read_rows(each) if row.patch_x1 is not None]
    inferences = len(rows) + len(altered)

    began = time.perf_counter()
    for _, shot in Recording(settings):
        image = shot.frame.image
    decoding_s = time.perf_counter() - began
    detector = Detector(settings.weights, settings)
    detector.detect(image)
    began = time.perf_counter()
    for _ in range(inferences):
        detector.bare.predictor.session()
    inference_s = time.perf_counter() - began
    return {
        "frames": len(rows),
        "inferences": inferences,
        "replay_s": replay_s,
        "decoding_s": decoding_s,
        "inference_s": inference_s,
        "ratio": replay_s / (decoding_s + inference_s),
        "latency_ms": percentiles([row.latency_ms for row in rows if row.latency_ms is not None]),
    }
