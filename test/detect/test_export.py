import importlib.util

import cv2
import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.data.samples import sample_images
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.export import parity
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.runtimes import ON_CPU
from support.tools import YOLO_SIM, ad_yolo, need


def test_a_checkpoint_becomes_onnx_of_the_size_asked_for(tmp_path):
    ad_yolo("export", "--weights", YOLO_SIM, "--input-size", "512x384", "--out", tmp_path)
    model, source = read_model(str(tmp_path)), read_model(YOLO_SIM)
    assert (model.size, model.stride, model.names) == ((384, 512), 0, source.names)
    assert (model.source_sha256, model.knows_only_simulator) == (source.sha256, True)


@pytest.mark.parametrize("runtime", ON_CPU)
def test_int8_weights_keep_the_boxes_and_say_that_their_map_is_unmeasured(int8_weights, runtime):
    need(importlib.util.find_spec(runtime), runtime)
    full, small = (Detector(str(weights), parse({"runtime": runtime})) for weights in ("baseline", int8_weights))
    frames = sample_images(CHECK_FRAMES, 8, 640)
    figures = parity.compare(*(parity.sightings(each.bare.predictor, frames) for each in (full, small)), "int8")
    assert figures.agrees, figures.text
    assert (small.info.precision, "not measured" in small.info.caution) == ("int8", True)
    assert int8_weights.stat().st_size < 0.6 * full.model.path.stat().st_size  # whose kernels are stored in FP16


def test_a_classic_fp16_model_is_quantised_on_a_video(data, coco_model, photos, tmp_path):
    ad_yolo("export", "--weights", coco_model, "--int8", "--data", next(data.glob("video/test_video.*")), cwd=tmp_path)
    full, small = (Detector(str(w), parse({})) for w in (coco_model, tmp_path / "yolov5n-coco-int8.onnx"))
    for car in full.detect(photos[0])[:2]:
        assert max(car.box.iou(each.box) for each in small.detect(photos[0]) if each.is_a("car")) > 0.8


def test_int8_is_judged_on_held_out_labels_and_refused_if_it_loses_a_point(tmp_path):
    """Calibrated on pictures that are almost black, its ranges clip every real one."""
    data = tmp_path / "data"  # on a handful of images, one box is worth more than a point
    ad_yolo("record", "--rounds", 2, "--views", 48, "--scenario", "drone-moving", "--seed", 300, "--out", data)
    done = ad_yolo("export", "--weights", "baseline", "--int8", "--data", data, "--out", tmp_path / "good.onnx")
    assert "mAP50 on 48 held-out images" in done.stdout
    assert read_model(str(tmp_path / "good.onnx")).caution == ""
    for file in data.glob("images/train/*"):
        cv2.imwrite(str(file), cv2.imread(str(file)) // 16)
    done = ad_yolo("export", "--weights", "baseline", "--int8", "--data", data, cwd=tmp_path, check=False)
    assert (done.returncode, "INT8 is refused" in done.stderr) == (1, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "good.onnx"]


def test_int8_weights_can_be_attacked(int8_weights):
    import torch

    from ad_yolo_ros.detect.preprocess import planes
    from ad_yolo_ros.models.checkpoint import frozen_model
    from ad_yolo_ros.models.device import best_device

    frame, detector = cv2.imread(str(CHECK_FRAMES / "1.jpg")), Detector(str(int8_weights), parse({}))
    image = torch.from_numpy(planes(detector.model.letterbox(frame.shape).apply(frame))).requires_grad_()
    _, (scores,) = frozen_model(detector.model).predict(image.to(best_device()))
    scores = scores[:, detector.model.names.index("car")]
    scores.max().backward()
    assert scores.max().item() == pytest.approx(max(d.score for d in detector.detect(frame) if d.is_a("car")), abs=0.05)
    assert image.grad.abs().sum() > 0
