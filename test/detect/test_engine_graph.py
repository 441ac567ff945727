"""The graph that goes into an engine, run on ONNX Runtime, and the rule by which an engine is judged."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.detect.export import parity
from ad_yolo_ros.detect.export.engine_graph import INPUT, engine_graph, source_predictor
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.predictor import Predictor
from ad_yolo_ros.metrics.average_precision import map50


class GraphSession:
    device = "CPU"

    def __init__(self, source, precision):
        self.graph, layout = engine_graph(source, precision)
        self.model = replace(source.model, layout=layout)
        self.session = onnxruntime.InferenceSession(self.graph)

    def canvas(self, shape):
        self.frame = np.empty((1, *shape, 3), np.uint8)
        return self.frame[0]

    def __call__(self):
        return self.session.run(None, {INPUT: self.frame})


TRAINED = ["classic", "other size", "dynamic", "fp16"]
FP32_ONLY = ["yolo11", "end to end", "embedded nms"]
"""Random weights magnify any rounding, and NMS inside a graph hides the runner-up of a tie that rounding breaks."""


@pytest.mark.parametrize(
    ("form", "precision"), [(form, "fp32") for form in TRAINED + FP32_ONLY] + [(form, "fp16") for form in TRAINED]
)
def test_from_bytes_to_best_rows_it_gives_the_sources_boxes(monkeypatch, exports, coco_model, photos, form, precision):
    monkeypatch.setattr(parity, "THRESHOLD", 0.1)  # the untrained families score low
    monkeypatch.setattr(parity, "INT8_FLOOR", 0.05)
    source = source_predictor(read_model((exports | {"classic": coco_model})[form]))
    session = GraphSession(source, precision)
    onnx.checker.check_model(session.graph, full_check=True)
    expected, found = (parity.sightings(predictor, photos) for predictor in (source, Predictor(session)))
    parity.require_objects(expected, precision)
    figures = parity.compare(expected, found, precision)
    assert figures.agrees, figures.text


def test_in_fp16_every_learned_convolution_is_halved_and_the_boxes_are_not():
    graph = onnx.shape_inference.infer_shapes(
        onnx.load_from_string(engine_graph(source_predictor(read_model("baseline")), "fp16")[0])
    ).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    full = {node.name for node in graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT}
    assert [node.name for node in graph.node if node.op_type == "Conv" and node.name in full] == [
        "/model/model.2/dfl/conv/Conv"
    ]
    assert {node.name for node in graph.node if node.op_type in ("Softmax", "Sub")} - full == {
        "/model/model.0/Sub"  # of the pixels' mean
    }


def car(x=0.0, score=0.9, label="car"):
    return Detection(Box(x, 0, x + 100, 100), label, score)


@pytest.mark.parametrize(
    ("found", "fp32", "fp16"),
    [
        ([car(1)], True, True),  # IoU 99/101
        ([car(2)], False, True),  # 98/102
        ([car(3)], False, False),  # 97/103
        ([car(score=0.88)], False, True),
        ([car(score=0.86)], False, False),
        ([car(label="truck")], False, False),
        ([car(), car(500, 0.255)], True, True),
        ([car(), car(500, 0.5)], False, False),
        ([], False, False),
    ],
)
def test_the_limits_of_agreement(found, fp32, fp16):
    sides = [parity.Sighting([car()], [car()])], [parity.Sighting(found, found)]
    assert [parity.compare(*sides, precision).agrees for precision in ("fp32", "fp16")] == [fp32, fp16]


def test_a_tie_that_nms_breaks_the_other_way_is_no_fault_and_two_empty_sides_do_not_agree():
    both = [car(), car(10)]
    assert parity.compare([parity.Sighting(both[:1], both)], [parity.Sighting(both[1:], both)], "fp32").agrees
    assert not parity.compare([parity.Sighting([], [])], [parity.Sighting([], [])], "fp32").agrees


def test_map50_on_cases_worked_out_on_paper():
    labels = [[car(), car(200)]]
    assert map50(labels, [[car(5), car(200, label="CAR")]]) == pytest.approx(1)
    assert map50(labels, [[]]) == 0
    assert map50(labels, [[car()]]) == pytest.approx(51 / 101)
    ranked = [[car(), car(500, 0.8), car(200, 0.7)]]
    assert map50(labels, ranked) == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert map50(labels, ranked, [[car(500)]]) == pytest.approx(1)
