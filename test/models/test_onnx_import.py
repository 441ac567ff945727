"""A stock ONNX file as a model with gradients."""

import json

import cv2
import pytest

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.onnx_import import OnnxModel
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training.command import train


def test_a_fixed_size_file_takes_windows_and_gives_what_it_gives_on_a_whole_input(data, coco_model):
    model, photo = OnnxModel.of_file(read_model(coco_model)), cv2.imread(str(data / "video/test_images/test1.jpg"))
    windows = [cv2.resize(photo[330:586, x : x + 256], (128, 128)) for x in (750, 1024)]
    boxes, scores = model.predict(pixels_of(windows) / 255)
    assert boxes.shape == (2, 3 * (16**2 + 8**2 + 4**2), 4)
    for index, expected in enumerate((Box(32, 40, 96, 81), Box(14, 37, 122, 87))):  # read off the photo
        best = scores[index, :, 2].argmax()
        assert scores[index, best, 2] > 0.3
        assert Box(*boxes[index, best].tolist()).iou(expected) > 0.7


def test_it_is_hardened_and_keeps_its_classes(small_set, coco_model, tmp_path):
    recipe = Recipe("patch-pool", (str(small_set),), coco_model, steps=2, batch=2, crop=128, attack_steps=1)
    folder = train(recipe, tmp_path)
    kept = json.loads((folder / "accuracy.json").read_text())["ap50"]
    assert read_model(str(folder)).names == (*read_model(coco_model).names, "patch")
    assert kept["car"]["after"] == pytest.approx(kept["car"]["before"], abs=0.03)
    assert kept["car"]["before"] > 0.3
