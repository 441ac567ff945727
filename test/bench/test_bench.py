"""That the benchmark measures the right things. No test here holds a time to a limit."""

import os

import pytest

from ad_yolo_ros.bench.race import _agreement
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.models.checkpoint import read_checkpoint
from support.tools import ROOT, ad_yolo, summary


def test_the_standard_model_is_a_whole_yolov8n_with_the_baselines_boxes():
    import torch

    from ad_yolo_ros.bench.widen import as_yolov8n

    narrow = read_checkpoint(ROOT / "models/yolo-sim/model.pt")
    wide, image = as_yolov8n(narrow), torch.rand(1, 3, 128, 160, generator=torch.Generator().manual_seed(0))
    assert sum(weights.numel() for weights in wide.parameters()) == 3_157_200  # as Ultralytics prints for YOLOv8n
    assert min(weights.count_nonzero() / weights.numel() for weights in wide.parameters()) > 0.9
    assert torch.allclose(wide(image)[:, :7], narrow(image), atol=0.01)
    assert wide(image)[:, 7:].max() < 0.001


def test_every_part_runs_and_the_ratios_are_those_of_the_medians(ros, tmp_path):
    ad_yolo("bench", "--frames", 30, "--data", CHECK_FRAMES, "--out", tmp_path)
    result = summary(tmp_path)
    assert os.listdir(tmp_path) == ["summary.json"]
    median = {name: times["p50"] for name, times in result["nodes"]["latency_ms"].items()}
    inside = result["nodes"]["in_process"]["ours_fp32"]
    assert result["ratios"] == {
        "node_fp32": median["peer"] / median["ours_fp32"],
        "node_fp16": None,
        "node_int8": median["peer"] / median["ours_int8"],
        "node_fp32_same_dds": median["peer_same_dds"] / median["ours_fp32"],
        "same_runtime": median["peer_openvino_same_dds"] / median["ours_fp32"]
        if result["runtime"] == "openvino"
        else None,
        "overhead": inside["frame_to_boxes_ms"]["p50"] / inside["runtime_call_ms"]["p50"],
    }
    assert result["nodes"]["agreement"].keys() == median.keys() - {"peer"}
    assert result["nodes"]["input_size"] == "320x256"
    assert 0 < result["loop"]["patched"] <= result["loop"]["fully_scored"] <= result["loop"]["frames"]
    assert len(result["swaps"]["detector_memory_mb"]) == 20
    assert [each["inferences"] for each in result["replay"].values()] == [4 * 30, 30]
    assert result["defended_loop"]["fully_scored"] > 0
    both = result["defences"]
    assert (both["certified_frames"], both["double_mask_certified_recall"]) == (2, 1)
    assert both["ratio"] <= both["object_seeker_added_ms"]["p50"] / both["double_mask_added_ms"]["p50"] + 1e-6


def test_with_tensorrt_it_checks_an_engine_of_each_precision_and_times_it(ros, gpu):
    weights = ROOT / "models/baseline/model.onnx"
    arguments = "--weights", weights, "--only", "nodes", "--frames", 10, "--data", CHECK_FRAMES, "--out", "out"
    assert "There was no peer" in gpu.ad_yolo("bench", "--runtime", "tensorrt", *arguments).stdout
    nodes = summary(gpu.folder / "out")["nodes"]
    assert list(nodes["engine_checks"]) == list(nodes["latency_ms"]) == ["ours_fp32", "ours_fp16", "ours_int8"]


def test_nothing_is_timed_unless_there_are_boxes_and_they_agree():
    def answers(x, count=6):
        return [{"detections": [{"box": [x, 0, x + 100, 100], "label": "car", "score": 0.9}]}] * count

    assert "12 of both sides' 12" in _agreement({"peer": answers(0), "ours_fp32": answers(0.5)})["ours_fp32"]
    for name, x in (("ours_fp32", 3), ("ours_int8", 50)):
        with pytest.raises(UserError, match=f"boxes of {name} differ"):
            _agreement({"peer": answers(0), name: answers(x)})
    with pytest.raises(UserError, match="too little"):
        _agreement({"peer": answers(0, 2), "ours_fp32": answers(0, 2)})
