import importlib.util
import os
import pickle
import shutil
import sys
import types

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.preprocess import Letterbox
from ad_yolo_ros.detect.runtimes import ON_CPU
from support.tools import ROOT, need


@pytest.fixture(params=[*ON_CPU, "torch"])
def runtime(request):
    need(importlib.util.find_spec(request.param), request.param)
    return request.param


def any_class(weights):
    return read_model(str(weights)).names[0]


def assert_same_as_ultralytics(weights, runtime, images, threshold, least_iou=0.99, tolerance=0.005):
    from ultralytics import YOLO

    ours, theirs = (
        Detector(str(weights), parse({"runtime": runtime, "threshold": threshold, "target": any_class(weights)})),
        YOLO(weights, task="detect"),
    )
    uncut = runtime == "torch" and "end to end" in str(weights)
    compared, iou = 0, ours.model.nms_iou or 0.7
    for image in images:
        result = theirs.predict(image, conf=threshold, imgsz=ours.model.size, iou=iou, verbose=False)[0]
        expected = [
            (Box(*row[:4]), result.names[int(row[5])], row[4])
            for row in result.boxes.data.tolist()
            if Box(*row[:4]).area
        ]
        if runtime == "torch" and "end to end" in str(
            weights
        ):  # theirs may list a candidate again, for its second class
            expected = [each for i, each in enumerate(expected) if all(each[0] != box for box, *_ in expected[:i])]
        found = [(each.box, each.label, each.score) for each in ours.detect(image)]
        # On torch it has every candidate, and theirs only the best 300 pairs of a candidate and a class.
        for these, those in ((expected, found), (found, expected))[: 1 if uncut else 2]:
            for box, label, score in (each for each in these if each[2] > threshold + tolerance):
                assert any(
                    box.iou(b) >= least_iou and label == name and abs(score - s) <= tolerance for b, name, s in those
                )
                compared += 1
    assert compared >= 10


@pytest.mark.parametrize("file", ["yolo-sim/model.pt", "baseline/model.onnx"])
def test_boxes_agree_with_ultralytics_on_real_photos(photos, runtime, file):
    assert_same_as_ultralytics(ROOT / "models" / file, runtime, photos, 0.1)


@pytest.mark.parametrize("form", ["other size", "dynamic", "embedded nms", "fp16", "yolo11", "end to end"])
def test_every_form_of_export_agrees_with_ultralytics(exports, photos, runtime, form):
    # OpenVINO computes in FP32, so of two near-equal candidates NMS may keep the other one.
    loose = {"least_iou": 0.85, "tolerance": 0.03} if form == "fp16" else {}
    assert_same_as_ultralytics(exports[form], runtime, photos, 0.1, **loose)


@pytest.mark.parametrize("form", ["yolo11", "end to end", "other size", "embedded nms"])
def test_gradients_flow_through_an_onnx_file_and_it_gives_the_runtimes_scores(exports, photos, form):
    import torch

    from ad_yolo_ros.models.checkpoint import frozen_model

    detector = Detector(exports[form], parse({"threshold": 0.001, "target": any_class(exports[form])}))
    best = detector.detect(photos[0])[0]
    image = torch.from_numpy(
        cv2.dnn.blobFromImage(detector.model.letterbox(photos[0].shape).apply(photos[0]), 1 / 255, swapRB=True)
    )
    (boxes,), (scores,) = frozen_model(detector.model).predict(image.requires_grad_())
    scores = scores[:, detector.model.names.index(best.label)]
    scores.max().backward()
    assert scores.max().item() == pytest.approx(best.score, abs=0.005)
    corners = detector.model.letterbox(photos[0].shape).to_frame(boxes[scores.argmax()].detach().numpy())
    assert Box(*corners).iou(best.box) > 0.95
    assert image.grad.abs().sum() > 0


def test_a_classic_fp16_model_finds_the_two_cars_on_the_highway(photos, coco_model, runtime):
    cars = [each.box for each in Detector(coco_model, parse({"runtime": runtime, "threshold": 0.5})).detect(photos[0])]
    for expected in (Box(815, 410, 942, 492), Box(1052, 405, 1269, 505)):  # read off the photo
        assert max(map(expected.iou, cars)) > 0.8


@given(st.integers(8, 900), st.integers(8, 900), st.sampled_from([0, 32]))
def test_the_letterbox_is_ultralytics_own(rows, columns, stride):
    from ultralytics.data.augment import LetterBox

    image = np.random.default_rng(rows).integers(0, 256, (rows, columns, 3), np.uint8)
    assert np.array_equal(
        Letterbox.fit((rows, columns), (256, 320), stride).apply(image),
        LetterBox((256, 320), auto=bool(stride))(image=image),
    )


def test_a_classic_checkpoint_is_refused_with_the_export_command(tmp_path, monkeypatch):
    import torch

    classic = type("DetectionModel", (torch.nn.Module,), {"__module__": "models.yolo"})
    monkeypatch.setitem(sys.modules, "models", types.ModuleType("models"))
    monkeypatch.setitem(sys.modules, "models.yolo", types.SimpleNamespace(DetectionModel=classic))
    monkeypatch.chdir(tmp_path)
    torch.save({"model": classic()}, "best.pt")
    for name in ("best.pt", "yolov5s.pt"):  # Ultralytics would download yolov5su.pt in place of the second
        with pytest.raises(UserError, match=f"python export.py --weights {tmp_path / name} --include onnx"):
            Detector(name, parse({}))
    assert os.listdir() == ["best.pt"]


def test_a_good_checkpoint_with_a_classic_name_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "models/yolo-sim/model.pt", "yolov5s.pt")
    assert Detector("yolov5s.pt", parse({})).info.classes == ("car", "truck", "person")


def test_a_checkpoint_cannot_run_code(tmp_path):
    import torch

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Payload()}, tmp_path / "bad.pt", pickle_module=pickle)
    with pytest.raises(UserError, match="not an Ultralytics checkpoint"):
        Detector(str(tmp_path / "bad.pt"), parse({}))
    assert not (tmp_path / "ran").exists()
