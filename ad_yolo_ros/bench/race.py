"""Our detector node and the peer, timed in turns on the same frames, from publishing an image to its detections."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ad_yolo_ros.bench.materials import Materials
from ad_yolo_ros.bench.processes import Child, child, percentiles, stopwatch
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.children import module_command
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.machine import cores
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.engine_file import split_engine
from ad_yolo_ros.detect.export import parity
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.runtimes import ON_CPU, prepare
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.runner.dds import DDS_SETTINGS, node_environment, shipped_profile
from ad_yolo_ros.runner.description import node_command, write_parameters

TURN, SETTLE = 20, 2
"""Frames that are timed in one turn, and frames before them that are not, while the last turn's threads wind down."""
START_S, ANSWER_S = 180.0, 30.0
RATIOS = {
    "node_fp32": ("peer", "ours_fp32"),
    "node_fp16": ("peer", "ours_fp16"),
    "node_int8": ("peer", "ours_int8"),
    "node_fp32_same_dds": ("peer_same_dds", "ours_fp32"),
    "same_runtime": ("peer_openvino_same_dds", "ours_fp32"),
}


@dataclass
class _Runner:
    node: Child
    camera: Child
    file: Path
    timed: list[dict[str, Any]] = field(default_factory=list)

    def wait_until_it_answers(self) -> None:
        deadline = time.monotonic() + START_S
        while not self.camera.call("send", self.node.name, str(self.file), [0], 2.0)[0]:
            if self.node.process.poll() is not None or time.monotonic() > deadline:
                raise self.node.fault()

    def send(self, indices: list[int]) -> list[dict[str, Any]]:
        answers = []
        for index in indices:
            answers += self.camera.call("send", self.node.name, str(self.file), [index], ANSWER_S)
            if answers[-1] is None:
                raise self.node.fault()
        return answers


def race(settings: Settings, kit: Materials, count: int, folder: Path) -> Summary:
    ours = _ours(settings, kit)
    plans = {name: prepare(read_model(each.weights), each) for name, each in ours.items()}
    size = next(iter(plans.values())).model.size
    with _started(ours, kit, size, folder) as runners:
        agreement = _agreement({name: runner.send(list(range(kit.frame_count))) for name, runner in runners.items()})
        order = list(runners.values())
        for first in progress(range(0, count, TURN), "timing the nodes"):
            indices = [index % kit.frame_count for index in range(first - SETTLE, min(count, first + TURN))]
            order.append(order.pop(0))
            for runner in order:
                runner.timed += runner.send(indices)[SETTLE:]
    latency = {name: percentiles([each["ms"] for each in runner.timed]) for name, runner in runners.items()}
    outside = {name: percentiles([each["ms"] - each["latency_ms"] for each in runners[name].timed]) for name in ours}
    inside = {name: _inside(each, np.load(kit.frames), count) for name, each in ours.items()}
    ratios = {
        key: latency[peer]["p50"] / latency[own]["p50"] if peer in latency and own in latency else None
        for key, (peer, own) in RATIOS.items()
    }
    main = next(iter(inside.values()))
    return {
        "ratios": ratios | {"overhead": main["frame_to_boxes_ms"]["p50"] / main["runtime_call_ms"]["p50"]},
        "nodes": {
            "model": kit.model,
            "input_size": f"{size[1]}x{size[0]}",
            "latency_ms": latency,
            "outside_ms": outside,
            "in_process": inside,
            "agreement": agreement,
            "engine_checks": {
                name: split_engine(plan.model.path.read_bytes())[0]["check"]
                for name, plan in plans.items()
                if plan.model.is_engine
            },
        },
    }


def _ours(settings: Settings, kit: Materials) -> dict[str, Settings]:
    base = settings.but(out="", threads=cores(), check_data=str(kit.data), target=read_model(kit.onnx).names[0])
    found = {"ours_fp32": base.but(weights=kit.onnx, precision="fp32" if settings.runtime == "tensorrt" else "auto")}
    if settings.runtime == "tensorrt":
        found["ours_fp16"] = base.but(weights=kit.onnx, precision="fp16")
    return found | ({"ours_int8": base.but(weights=kit.int8)} if kit.int8 else {})


@contextlib.contextmanager
def _started(
    ours: dict[str, Settings], kit: Materials, size: tuple[int, int], folder: Path
) -> Iterator[dict[str, _Runner]]:
    """The sender's DDS settings matter as much as the node's, so each profile has a camera of its own."""
    first = next(iter(ours.values()))
    stock = {name: value for name, value in os.environ.items() if name not in DDS_SETTINGS}
    tuned = stock | node_environment(first) | shipped_profile()
    threads = {"OMP_NUM_THREADS": str(cores())}
    device = "cpu" if first.runtime in ON_CPU else "gpu"
    peers = {
        "peer": (kit.checkpoint, False),
        "peer_same_dds": (kit.checkpoint, True),
        "peer_openvino_same_dds": (kit.openvino, True),
    }
    with contextlib.ExitStack() as stack:
        cameras = {False: stack.enter_context(stopwatch(stock)), True: stack.enter_context(stopwatch(tuned))}
        runners = {}
        for name, (weights, same_dds) in peers.items():
            if weights:
                command = [*module_command("ad_yolo_ros.nodes.bench_peer"), name, weights, *map(str, size), device]
                node = stack.enter_context(
                    child(name, command, stock | threads | (shipped_profile() if same_dds else {}))
                )
                runners[name] = _Runner(node, cameras[same_dds], kit.frames)
        for name, settings in ours.items():
            write_parameters(settings, folder / f"{name}.yaml")
            node = stack.enter_context(child(name, node_command("detector", name, folder / f"{name}.yaml"), tuned))
            runners[name] = _Runner(node, cameras[True], kit.frames)
        for name, runner in runners.items():
            runner.camera.call("connect", name)
            runner.wait_until_it_answers()
        yield runners


def _agreement(answers: dict[str, list[dict[str, Any]]]) -> dict[str, str]:
    """Each node against the first, which is the peer if there is one."""
    seen = {name: [_sighting(answer["detections"]) for answer in frames] for name, frames in answers.items()}
    (first, expected), *others = seen.items()
    if sum(box.score > 0.4 for frame in expected for box in frame.boxes) < parity.LEAST_BOXES:
        raise UserError("these weights find too little to compare their boxes; name frames that suit them with --data")
    texts = {}
    for name, found in others:
        figures = parity.compare(expected, found, "fp32")
        # Only final boxes leave a node, and in fewer digits NMS may keep another of two equals. The peer's OpenVINO
        # has fewer on a CPU with bf16.
        if not figures.agrees and name not in ("ours_fp32", "peer_same_dds"):
            figures = parity.compare(expected, found, "int8")
        if not figures.agrees:
            raise UserError(f"nothing was timed, because the boxes of {name} differ from {first}'s: {figures.text}")
        texts[name] = f"against {first}, {figures.text}"
    return texts


def _sighting(detections: list[dict[str, Any]]) -> parity.Sighting:
    boxes = [Detection(Box(*each["box"]), each["label"], each["score"]) for each in detections]
    return parity.Sighting(boxes, boxes)


def _inside(settings: Settings, frames: Any, count: int) -> Summary:
    """With no ROS: the whole detector, and the runtime's call alone on the input that it has just had."""
    detector, whole, bare = Detector(settings.weights, settings), [], []
    for index in range(-TURN, count):
        began = time.perf_counter()
        detector.detect(frames[index % len(frames)])
        between = time.perf_counter()
        detector.bare.predictor.session()
        if index >= 0:
            bare.append((time.perf_counter() - between) * 1e3)
            whole.append((between - began) * 1e3)
    return {
        "device": detector.info.device,
        "frame_to_boxes_ms": percentiles(whole),
        "runtime_call_ms": percentiles(bare),
    }
