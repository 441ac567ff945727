"""Every layout in the registry, on a stand-in that reports one car as its family's export would."""

import math

import cv2
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import ad_yolo_ros
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.backends.onnxruntime import open_graph
from ad_yolo_ros.detect.export.command import export
from ad_yolo_ros.detect.image_input import adapt_input, image_input_of
from ad_yolo_ros.detect.layouts import IMAGENET, Pixels
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.preprocess import planes
from ad_yolo_ros.models.checkpoint import new_model, write_checkpoint
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.registry import LAYOUTS

SIDE, CELLS = 160, 20**2 + 10**2 + 5**2
CAR = Box(64, 40, 96, 68)
"""In the input."""
CENTRED = np.array([*CAR.centre, CAR.width, CAR.height])
LETTERBOXED, STRETCHED = Box(128, 40, 192, 96), Box(128, 60, 192, 102)
"""In a frame of 320×240."""


def table(rows, first, rest=0.0, at=0):
    made = np.broadcast_to(np.float32(rest), (1, rows, len(first))).copy()
    made[0, at] = first
    return made


def queries(first, rest):
    return [table(30, first, rest), table(30, CENTRED / SIDE, 0.3)]


FAMILIES = {
    "yolov8": ([table(CELLS, [*CENTRED, 0, 0.9, 0]).swapaxes(1, 2)], LETTERBOXED),
    "yolov8-corners": ([table(CELLS, [*CAR, 0, 0.9, 0], [50, 50, 70, 70, 0.01, 0, 0]).swapaxes(1, 2)], LETTERBOXED),
    "yolov5": ([table(3 * CELLS, [*CENTRED, 0.9, 0, 1, 0]), np.zeros((1, 3, 5, 5, 8))], LETTERBOXED),
    "yolox": ([table(CELLS, [0, 0.75, *np.log([4, 3.5]), 0.9, 0, 1, 0], at=6 * 20 + 10)], LETTERBOXED),
    "yolox-decoded": ([table(CELLS, [*CENTRED, 0.9, 0, 1, 0])], LETTERBOXED),
    "yolo-nas": ([table(CELLS, CAR), table(CELLS, [0, 0.9, 0])], LETTERBOXED),
    "yolo-nas-batch": (
        [np.ones((1, 1)), table(3, CAR, 70), np.array([[0.9, 0.8, -1]]), np.array([[1, 2, -1]])],
        LETTERBOXED,
    ),
    "yolo-nas-flat": ([table(1, [0, *CAR, 0.9, 1])[0]], LETTERBOXED),
    "end2end": ([table(300, [*CAR, 0.9, 1])], LETTERBOXED),
    "yolov7-end2end": ([table(1, [0, *CAR, 1, 0.9])[0]], LETTERBOXED),
    "rtdetr": ([table(300, [*CENTRED / SIDE, 0.01, 0.9, 0.02])], STRETCHED),
    "rtdetr-end2end": ([table(300, [*CENTRED / SIDE, 0.9, 1])], STRETCHED),
    "rtdetr-logits": (queries([-9, math.log(9), -9], -9), STRETCHED),
    "detr": (queries([-20, math.log(9), -20, 0], [-9, -9, -9, 5]), LETTERBOXED),
    "deformable-detr": (queries([-9, math.log(9), -9], -9), LETTERBOXED),
}
AMBIGUOUS = {"yolox-decoded": "yolov5", "rtdetr-logits": "deformable-detr", "deformable-detr": "rtdetr-logits"}


def stand_in(path, outputs, shape=(1, 3, SIDE, SIDE), kind=TensorProto.FLOAT, **saving):
    nodes = edit.Nodes(
        graph := helper.make_graph([], "stand-in", [helper.make_tensor_value_info("in", kind, shape)], []), "n"
    )
    pixels = nodes.add("Cast", "in", to=TensorProto.FLOAT)
    noise = nodes.add("Mul", nodes.add("ReduceMean", pixels, keepdims=0), np.float32(1e-9))
    for each in outputs:
        name = nodes.add("Add", np.float32(each), noise)
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, each.shape))
    graph.node.extend(nodes)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **saving)
    return path


def found_by(path, names="truck,car,person", **settings):
    found = ad_yolo_ros.load_detector(path, class_names=names, **settings).detect(np.zeros((240, 320, 3), np.uint8))
    return [(each.label, *(round(value, 2) for value in (each.score, *each.box))) for each in found]


@pytest.mark.parametrize("runtime", ["onnxruntime", "auto", "torch"])
@pytest.mark.parametrize("name", LAYOUTS.built_in)
def test_each_is_told_from_its_outputs_or_refused_with_the_choice(name, runtime, tmp_path):
    outputs, box = FAMILIES[name]
    path, chosen = stand_in(tmp_path / "m.onnx", outputs), {"layout": name} if name in AMBIGUOUS else {}
    if chosen:
        with pytest.raises(UserError, match=f"2 ways; choose with .*layout:={AMBIGUOUS[name]}"):
            found_by(path)
    assert found_by(path, runtime=runtime, **chosen) == [("car", 0.9, *box)]


@pytest.mark.parametrize(
    ("names", "outputs", "box"),
    [
        ("car", table(3 * CELLS, [*CENTRED, 0.9, 1]), LETTERBOXED),
        ("car", table(3 * CELLS, [*CAR, 0.9, 0]), LETTERBOXED),
        ("car", table(CELLS, [*CENTRED, 0.9]).swapaxes(1, 2), LETTERBOXED),
        ("car", table(300, [*CENTRED / SIDE, 0.9, 0]), STRETCHED),
        ("car", table(300, [*CENTRED / SIDE, 0.9]), STRETCHED),
        ("car,truck", table(300, [*CENTRED / SIDE, 0.9, 0.01]), STRETCHED),
        ("truck,car", table(300, [*CENTRED / SIDE, 0.9, 1]), STRETCHED),
        ("car", table(CELLS, [*CENTRED, 1, 0.9], [0, 0, 0, 0, 1, 0]), LETTERBOXED),
    ],
)
def test_few_classes_make_shapes_alike_and_the_values_tell_them_apart(names, outputs, box, tmp_path):
    assert found_by(stand_in(tmp_path / "m.onnx", [outputs]), names) == [("car", 0.9, *box)]


@pytest.mark.parametrize(
    "outputs",
    [
        table(CELLS, [*CENTRED / SIDE, 0, 0.9, 0]).swapaxes(1, 2),  # shares, where pixels belong
        table(CELLS, [*CENTRED, -3, 2.2, -3]).swapaxes(1, 2),  # logits
        table(3 * CELLS, [*CENTRED, 0.9, 0, 1, 0, 0]),  # a fourth class
        table(300, [*CAR, 0.9, 7]),
        np.zeros((1, 1000)),
    ],
)
def test_what_no_layout_reads_soundly_is_refused_also_when_one_is_named(outputs, tmp_path):
    path = stand_in(tmp_path / "m.onnx", [outputs])
    for layout, words in (("auto", "no known layout"), ("yolov8", "not of layout yolov8")):
        with pytest.raises(UserError, match=words):
            found_by(path, layout=layout)


def test_no_box_in_the_test_picture_leaves_open_whether_the_score_or_the_class_comes_first(tmp_path):
    with pytest.raises(UserError, match="layout:=yolo-nas-flat or layout:=yolov7-end2end"):
        found_by(stand_in(tmp_path / "m.onnx", [np.zeros((0, 7))]))


def test_a_guess_that_the_test_picture_did_not_confirm_says_so(tmp_path):
    path = stand_in(tmp_path / "m.onnx", [table(CELLS, [*CENTRED, 0, 0.01, 0]).swapaxes(1, 2)])
    assert "found nothing" in ad_yolo_ros.load_detector(path, class_names="a,b,c").info.caution


@pytest.mark.parametrize(
    ("shape", "kind", "pixels", "expected"),
    [
        ((1, 3, SIDE, SIDE), TensorProto.FLOAT, LAYOUTS.load("yolox").pixels, [10, 100, 200]),
        ((1, 3, SIDE, SIDE), TensorProto.FLOAT, IMAGENET, [1.3070, -0.2850, -1.6302]),
        ((1, 1, SIDE, SIDE), TensorProto.FLOAT, Pixels(), [0.4692]),
        ((1, SIDE, SIDE, 3), TensorProto.UINT8, Pixels(), [200, 100, 10]),
    ],
)
def test_a_network_gets_its_pixels_in_its_own_order_range_and_shape(shape, kind, pixels, expected, tmp_path):
    model = onnx.load(stand_in(tmp_path / "m.onnx", FAMILIES["yolov8"][0], shape, kind))
    assert found_by(tmp_path / "m.onnx") == [("car", 0.9, *LETTERBOXED)]
    takes, image = image_input_of("m", model), np.full((SIDE, SIDE, 3), (10, 100, 200), np.uint8)
    adapt_input(model, takes, pixels)
    model.graph.output.append(helper.make_tensor_value_info("in", kind, None))
    given = open_graph(model.SerializeToString(), 1).run(["in"], {model.graph.input[0].name: planes(image)})[0]
    assert given == pytest.approx(takes.feed(image, pixels)["in"], abs=1e-3)
    assert (given[0, 0, 0] if shape[3] == 3 else given[0, :, 0, 0]) == pytest.approx(expected, abs=1e-3)


def test_an_export_of_a_yolox_keeps_its_reading_and_is_not_adapted_twice(tmp_path):
    path = stand_in(tmp_path / "m.onnx", FAMILIES["yolox-decoded"][0])
    settings = parse(
        {"weights": path, "class_names": "truck,car,person", "layout": "yolox-decoded", "out": tmp_path / "e.onnx"}
    )
    list(export(settings, None, False))
    assert found_by(tmp_path / "e.onnx", "") == [("car", 0.9, *LETTERBOXED)]
    assert [node.op_type for node in edit.load(read_model(settings.out).content).graph.node].count("Conv") == 1


def test_numbers_in_a_file_beside_it_are_read_and_count_in_its_hash(tmp_path):
    saving, hashes = {"save_as_external_data": True, "location": "m.data", "size_threshold": 100}, set()
    for score in (0.5, 0.9):
        (tmp_path / "m.data").unlink(missing_ok=True)
        path = stand_in(tmp_path / "m.onnx", [table(300, [*CAR, score, 1])], **saving)
        assert found_by(path) == [("car", score, *LETTERBOXED)]
        hashes.add(read_model(str(path), parse({"class_names": "a,b"})).sha256)
    assert len(hashes) == 2
    (tmp_path / "m.data").unlink()
    with pytest.raises(UserError, match="need their data file"):
        found_by(path)


def test_a_plug_in_layout(examples, tmp_path):
    path = stand_in(tmp_path / "m.onnx", [table(50, [0, 0.9, 0, *np.array(CAR)[[1, 0, 3, 2]] / SIDE])])
    for runtime in ("auto", "torch"):
        assert found_by(path, layout="score-first", runtime=runtime) == [("car", 0.9, *LETTERBOXED)]


def test_ultralytics_own_export_of_rtdetr_gives_its_boxes_and_gradients(photos, tmp_path):
    from ultralytics import RTDETR

    torch.manual_seed(0)
    model, images = new_model("rtdetr-l", ["car", "truck"]), [cv2.resize(each, (160, 160)) for each in photos[:4]]
    for layer in (each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        layer.momentum = 1.0
    with torch.no_grad():
        model.train().predict(pixels_of(images) / 255)
    write_checkpoint(model, tmp_path / "m.pt")
    path = RTDETR(tmp_path / "m.pt").export(format="onnx", imgsz=160, simplify=False)
    theirs = RTDETR(path).predict(photos[0], imgsz=160, conf=0.001, verbose=False)[0].boxes.data[0].tolist()
    frame = Box(0, 0, *photos[0].shape[1::-1])
    for runtime in ("onnxruntime", "torch"):
        ours = ad_yolo_ros.load_detector(path, runtime=runtime, threshold=0.001).detect(photos[0])[0]
        assert ours.score == pytest.approx(theirs[4], rel=0.02)
        assert ours.box.iou(Box(*theirs[:4]).intersection(frame)) > 0.95
