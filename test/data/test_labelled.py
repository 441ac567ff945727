import json

import cv2
import numpy as np
import pytest

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import name_map, stretched
from ad_yolo_ros.data.labelled import LabelledSet, labelled_set

VOC = (
    "<annotation><object><name>car</name><bndbox><xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>40</ymax></bndbox>"
    "</object><object><name>car</name><difficult>1</difficult><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax>"
    "<ymax>5</ymax></bndbox></object></annotation>"
)
COCO = {
    "categories": [{"id": 3, "name": "car"}],
    "images": [{"id": 7, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 7, "category_id": 3, "bbox": [20, 10, 40, 30]}],
}
YOLO = "0 0.4 0.5 0.4 0.6\n"
LAYOUTS = {
    "yolo": {"data.yaml": "names: [car]\nval: images/val", "images/val/a.jpg": None, "labels/val/a.txt": YOLO},
    "coco": {"annotations/instances_val2017.json": json.dumps(COCO), "val2017/a.jpg": None},
    "roboflow": {"valid/_annotations.coco.json": "\ufeff" + json.dumps(COCO), "valid/a.jpg": None},
    "voc": {"Annotations/a.xml": VOC, "JPEGImages/a.JPG": None, "ImageSets/Main/val.txt": "a\r\n\r\n"},
    "visdrone": {
        "VisDrone2019-DET-val/images/a.jpg": None,
        "VisDrone2019-DET-val/annotations/a.txt": "0,0,9,9,0,0,0,0\r\n20,10,40,30,1,4,0,1,\r\n",
    },
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture = cv2.imencode(".jpg", np.zeros((50, 100, 3), np.uint8))[1].tobytes()
        (folder / name).write_bytes(picture if text is None else text.encode())
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_car(tmp_path, layout):
    (example,) = LabelledSet(write(tmp_path, LAYOUTS[layout])).split("val")
    (car,) = example.load()[1]
    assert (car.label, car.box) == ("car", pytest.approx((20, 10, 60, 40)))
    assert [each.label for each in example.ignored] == {"voc": ["car"], "visdrone": [""]}.get(layout, [])


@pytest.mark.parametrize(
    ("layout", "name", "text", "words"),
    [
        ("coco", "annotations/instances_val2017.json", "{", "not COCO's JSON"),
        ("coco", "annotations/instances_val2017.json", json.dumps(COCO).replace("a.jpg", "b.jpg"), "image 'b.jpg'"),
        ("coco", "annotations/instances_val2017.json", json.dumps(COCO).replace('"id": 3', '"id": 4'), "category 3"),
        ("voc", "Annotations/a.xml", VOC[:40], "not XML"),
        ("voc", "Annotations/a.xml", VOC.replace("21", "left"), "four numbers"),
        ("voc", "ImageSets/Main/val.txt", "a\nb", "no image for 'b'"),
        ("visdrone", "VisDrone2019-DET-val/annotations/a.txt", "1,1,5,5,1,12,0,0", "from 0 to 11"),
        ("visdrone", "VisDrone2019-DET-val/annotations/a.txt", ",1,5,5,1,4,0,0\n1,1,5,5,1,4,0,0", "another column"),
        ("visdrone", "VisDrone2019-DET-val/annotations/a.txt", "#REF!,1,5,5,1,4,0,0", "line 1"),
    ],
)
def test_a_broken_set_is_refused_with_the_cause(tmp_path, layout, name, text, words):
    with pytest.raises(UserError, match=words):
        LabelledSet(write(tmp_path, LAYOUTS[layout] | {name: text})).split("val")


def test_a_folder_of_pictures_is_no_labelled_set(tmp_path):
    assert labelled_set(write(tmp_path, {"1.jpg": None, "notes.txt": "", "calibration.xml": "<opencv/>"})) is None


@pytest.mark.parametrize(
    ("folder", "images", "objects", "ignored"), [("aerial-cars", 70, 2083, 0), ("coco-sample", 33, 182, 2)]
)
def test_public_sets_have_the_counts_that_their_makers_give(data, folder, images, objects, ignored):
    examples = LabelledSet(data / folder).split("train")
    counts = len(examples), sum(len(e.objects) for e in examples), sum(len(e.ignored) for e in examples)
    assert counts == (images, objects, ignored)


def test_voc_and_yolo_labels_of_the_same_public_images_agree(data):
    yolo = {example.path.stem: example for example in LabelledSet(data / "hit-uav").split("train")}
    examples = LabelledSet(data / "hit-uav-voc-sample").split("train")
    assert (len(examples), sum(any(not o.label for o in example.ignored) for example in examples)) == (10, 3)
    for example in examples:
        ours = stretched((*example.objects, *(each for each in example.ignored if each.label)), 640, 512)
        theirs = stretched(yolo[example.path.stem].objects, 640, 512)
        assert len(ours) == len(theirs)
        assert all(any(a.box == pytest.approx(b.box, abs=1.1) for a in ours) for b in theirs)


def test_classes_are_matched_by_name_then_by_synonym():
    found = name_map(["Car", "pedestrian", "potted_plant", "van", "bike"], ["car", "person", "potted plant", "bike"])
    assert list(found.values()) == ["car", "person", "potted plant", "van", "bike"]
