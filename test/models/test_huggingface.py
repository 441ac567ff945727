"""The real DETR, by its name on the hub, against `transformers`' own pipeline."""

import cv2
import onnx
import pytest
import torch

import ad_yolo_ros
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.export.engine_graph import engine_graph, source_predictor
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.huggingface import HuggingFace, load_pretrained
from ad_yolo_ros.models.onnx_graph import traced
from support.tools import ad_yolo

DETR = "facebook/detr-resnet-50"


def own_boxes(source, image, threshold, **size):
    model, processor = load_pretrained(source)
    with torch.no_grad():
        output = model(**processor(image[..., ::-1].copy(), return_tensors="pt", **size))
    (found,) = processor.post_process_object_detection(output, threshold, [image.shape[:2]])
    rows = zip(*(found[name].tolist() for name in ("boxes", "labels", "scores")), strict=True)
    frame = Box(0, 0, image.shape[1], image.shape[0])
    return [Detection(Box(*box).intersection(frame), model.config.id2label[label], score) for box, label, score in rows]


def test_its_boxes_agree_with_transformers_own(data):
    image = cv2.resize(cv2.imread(str(data / "video/test_images/test1.jpg")), (640, 352), interpolation=cv2.INTER_AREA)
    expected = own_boxes(DETR, image, 0.5, size={"shortest_edge": 352, "longest_edge": 640})
    found = ad_yolo_ros.load_detector(f"hf:{DETR}", input_size="640x352", threshold=0.5).detect(image)
    assert len(found) == len(expected) >= 2
    for one in expected:
        assert any(
            one.label == o.label and one.box.iou(o.box) > 0.99 and abs(one.score - o.score) < 0.005 for o in found
        )


def test_a_plain_export_of_detr_reads_as_the_model_does_and_is_halved_and_quantised_in_every_layer(
    tiny_hub_models, tmp_path
):
    folder, frame = str(tiny_hub_models["detr"]), cv2.resize(cv2.imread(str(CHECK_FRAMES / "1.jpg")), (128, 96))
    inputs = {"pixel_values": torch.rand(1, 3, 96, 128), "pixel_mask": torch.ones(1, 96, 128, dtype=torch.long)}
    graph = traced(load_pretrained(folder)[0], inputs, ["logits", "pred_boxes"], None)
    onnx.save(graph, plain := tmp_path / "plain.onnx")
    names = {"class_names": "car,truck,person", "threshold": 0.01}
    found = ad_yolo_ros.load_detector(plain, **names).detect(frame)
    expected = sorted(own_boxes(folder, frame, 0.01), key=lambda each: -each.score)
    assert [(*o.box, o.score) for o in found] == [pytest.approx((*o.box, o.score), abs=0.02) for o in expected]

    file = read_model(str(plain), parse(names))
    # The first layer's queries do not depend on the picture, and are worked out once.
    layers = [
        node for node in edit.learned_layers(edit.load(file.content).graph) if "decoder/layers.0" not in node.name
    ]
    linear = [node.output[0] for node in layers if node.op_type != "Conv"]
    halved = onnx.shape_inference.infer_shapes(onnx.load_from_string(engine_graph(source_predictor(file), "fp16")[0]))
    types = {value.name: value.type.tensor_type.elem_type for value in halved.graph.value_info}
    assert len(linear) > 15
    assert {types[name] for name in linear} == {edit.HALF}
    norms = [node.output[0] for node in halved.graph.node if node.op_type == "LayerNormalization"]
    assert {types[name] for name in norms if name in types} == {edit.FLOAT}
    ad_yolo(
        "export",
        "--weights",
        plain,
        "--class-names",
        "car,truck,person",
        "--int8",
        "--data",
        CHECK_FRAMES,
        cwd=tmp_path,
    )
    nodes = onnx.load(tmp_path / "plain-int8.onnx").graph.node
    rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert sum(node.op_type in ("MatMul", "Gemm") and set(node.input[:2]) <= rounded for node in nodes) >= 15


def test_a_checkpoints_config_fetches_nothing(tiny_hub_models):
    config = HuggingFace.from_pretrained(str(tiny_hub_models["detr"])).config
    config["model"]["backbone_config"] = {"model_type": "timm_backbone", "backbone": "hf-hub:someone/model"}
    with pytest.raises(UserError, match="names a model to download"):
        HuggingFace(config, ["car"])
