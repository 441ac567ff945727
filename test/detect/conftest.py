import shutil

import cv2
import numpy as np
import pytest

from support.tools import ROOT

BASELINE = ROOT / "models/yolo-sim"


@pytest.fixture(scope="session")
def photos(data):
    files = [*sorted(data.glob("video/test_images/*.jpg"))[:3], *sorted(data.glob("coco-sample/images/*"))[:4]]
    return [cv2.imread(str(file)) for file in files]


@pytest.fixture(scope="session")
def exports(tmp_path_factory, photos):
    """Ultralytics' own exports: the baseline in other forms, and other families with untrained weights."""
    import torch
    from ultralytics import YOLO

    folder, made = tmp_path_factory.mktemp("exports"), {}
    for family in ("yolo11n", "yolo26n"):
        torch.manual_seed(0)
        model = YOLO(f"{family}.yaml")
        batch = (
            torch.from_numpy(np.stack([cv2.resize(photo, (160, 160)) for photo in photos])).permute(0, 3, 1, 2) / 255
        )
        for name, layer in model.model.named_modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0  # with real statistics, untrained scores differ from place to place
            elif "cv3" in name and isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
                layer.bias.data.fill_(-3.6)
        model.model.train()(batch)
        model.save(folder / f"{family}.pt")
    for name, source, options in (
        ("other size", BASELINE / "model.pt", {"imgsz": (224, 416)}),
        ("dynamic", BASELINE / "model.pt", {"imgsz": 352, "dynamic": True}),
        ("embedded nms", BASELINE / "model.pt", {"imgsz": 320, "nms": True, "conf": 0.05}),
        ("fp16", BASELINE / "model.pt", {"imgsz": 320, "half": True}),
        ("yolo11", folder / "yolo11n.pt", {"imgsz": 160}),
        ("end to end", folder / "yolo26n.pt", {"imgsz": 160, "nms": False}),
    ):
        made[name] = YOLO(shutil.copy(source, folder / f"{name}-.pt")).export(format="onnx", simplify=False, **options)
    return made
