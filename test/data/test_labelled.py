import json

import cv2
import numpy as np
import PIL.Image
import pytest

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import name_map, stretched
from ad_yolo_ros.data.labelled import LabelledSet, labelled_set
from ad_yolo_ros.evaluation.pictures import Pictures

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
CVAT = (
    '<annotations><image name="a.jpg" subset="Validation" width="200" height="100">{}</image>'
    '<image name="b.jpg" subset="Train"/></annotations>'
)
SIZE = "<size><width>200</width><height>100</height></size>"


def coco(annotation=(), **image):
    return json.dumps(
        COCO | {"images": [COCO["images"][0] | image], "annotations": [COCO["annotations"][0] | dict(annotation)]}
    )


def yolo(data_file, labels=YOLO):
    return {"data.yaml": f"names: [car, car]\n{data_file}", "images/val/a.jpg": None, "labels/val/a.txt": labels}


LAYOUTS = {
    "yolo-polygon": yolo("val: images/val", "1 0.2 0.2 0.6 0.3 0.4 0.8"),
    "yolo-pose": yolo("kpt_shape: [2, 3]\nvalidation: images\\val", "0 0.4 0.5 0.4 0.6 0.3 0.3 2 0.5 0.5 1"),
    "yolo-row-twice": yolo("path: ../datasets/gone\nval: images/val", YOLO * 2),
    "yolo-cvat": yolo("path: .\nValidation: v.txt") | {"v.txt": "data/images/val/a.jpg"},
    "yolo-roboflow": yolo("val: ../images/val\ntest: ../images/test") | {"../images/val/other.jpg": None},
    "yolo-in-parent": {"data.yaml": "names: [car]\nval: ../v", "../v/a.jpg": None, "../v/a.txt": YOLO},
    "darknet-cvat": {
        "obj.names": "car",
        "obj_train_data/b.jpg": None,
        "obj_valid_data/a.jpg": None,
        "obj_valid_data/a.txt": YOLO,
    },
    "darknet-roboflow": {
        "train/_darknet.labels": "car",
        "valid/_darknet.labels": "car",
        "valid/a.jpg": None,
        "valid/a.txt": YOLO,
    },
    "coco-scaled": {"instances_val.json": coco({"bbox": [40, 20, 80, 60]}, width=200, height=100), "a.jpg": None},
    "coco-polygon": {
        "instances_val.json": coco({"bbox": [], "segmentation": [[20, 10, 60, 15, 30, 40]]}),
        "a.jpg": None,
    },
    "voc-roboflow": {
        "valid/a.jpg": None,
        "valid/a.xml": f"<annotation>{SIZE}<object><name>car</name><bndbox><xmin>41</xmin><ymin>21</ymin>"
        "<xmax>120</xmax><ymax>80</ymax></bndbox></object></annotation>",
    },
    "voc-cvat": {"Annotations/day/a.xml": VOC, "JPEGImages/day/a.jpg": None, "ImageSets/Main/Validation.txt": "day/a"},
    "cvat-polygon": {
        "annotations.xml": CVAT.format('<polygon label="car" points="40,20;120,30;60,80"/>'),
        "images/Validation/a.jpg": None,
    },
    "cvat-turned-box": {
        "annotations.xml": CVAT.format('<box label="car" xtl="50" ytl="10" xbr="110" ybr="90" rotation="90"/>'),
        "images/a.jpg": None,
    },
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
    (example,) = LabelledSet(write(tmp_path / "set", LAYOUTS[layout])).split("val")
    (car,) = example.load()[1]
    assert (car.label, car.box) == ("car", pytest.approx((20, 10, 60, 40)))
    assert [each.label for each in example.ignored] == {"voc": ["car"], "voc-cvat": ["car"], "visdrone": [""]}.get(
        layout, []
    )


@pytest.mark.parametrize(
    ("layout", "name", "text", "words"),
    [
        ("coco", "annotations/instances_val2017.json", "{", "not COCO's JSON"),
        ("coco", "annotations/instances_val2017.json", json.dumps(COCO).replace("a.jpg", "b.jpg"), "image 'b.jpg'"),
        ("coco", "annotations/instances_val2017.json", json.dumps(COCO).replace('"id": 3', '"id": 4'), "category 3"),
        ("coco", "annotations/instances_val2017.json", coco(width=64, height=64), "100×50.*64×64"),
        ("yolo", "data.yaml", "names: [car]\nval: [images/val, images/night]", "night', which does not exist"),
        ("yolo-cvat", "v.txt", "images/val/b.jpg", "b.jpg', which does not exist"),
        ("yolo", "labels/val/a.txt", "0 20 10 60 15 30 40", "from 0 to 1"),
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


@pytest.mark.parametrize(
    "name", ["..\\..\\media\\upload\\4\\a b.jpg", "/data/local-files/?d=a%20b.jpg", "images/1/a b.jpg"]
)
def test_label_studios_image_is_found_wherever_its_server_had_it(tmp_path, name):
    write(tmp_path, {"result.json": coco(file_name=name), "images/a b.jpg": None})
    assert [each.path for each in LabelledSet(tmp_path).split("train")] == [tmp_path / "images/a b.jpg"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_the_stored_picture_turn_with_it(tmp_path, orientation):
    pixels, tags = np.zeros((50, 100), np.uint8), PIL.Image.Exif()
    pixels[5:35, 20:60], tags[0x112] = 255, orientation
    PIL.Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=tags, quality=100)
    write(tmp_path, {"annotations.json": coco({"bbox": [20, 5, 40, 30]}, width=100, height=50)})
    image, (car,) = LabelledSet(tmp_path).split("train")[0].load()
    x, y, width, height = cv2.boundingRect((image[..., 0] > 128).astype(np.uint8))
    assert car.box == pytest.approx((x, y, x + width, y + height))


def test_a_split_that_roboflow_left_out_is_not_taken_from_the_parent_folder(tmp_path):
    write(tmp_path / "set", LAYOUTS["yolo-roboflow"] | {"../images/test/a.jpg": None, "../labels/test/a.txt": YOLO})
    with pytest.raises(UserError, match="set/images/test', which does not exist"):
        LabelledSet(tmp_path / "set").split("test")


def test_links_are_followed_to_images_and_their_labels_but_not_round_a_loop(tmp_path):
    write(tmp_path, yolo("val: images/val") | {"far/images/b.jpg": None, "far/labels/b.txt": YOLO})
    (tmp_path / "images/val/more").symlink_to(tmp_path / "far/images")
    (tmp_path / "images/val/loop").symlink_to(tmp_path / "images/val")
    assert [(e.path.name, len(e.objects)) for e in LabelledSet(tmp_path).split("val")] == [("a.jpg", 1), ("b.jpg", 1)]


def test_a_list_is_relative_to_its_own_file_and_keeps_its_repeats(tmp_path):
    write(tmp_path, yolo("val: lists/v.txt") | {"lists/v.txt": "../images/val/a.jpg\n" * 3})
    assert [len(each.objects) for each in LabelledSet(tmp_path).split("val")] == [1, 1, 1]


def test_missing_label_files_and_copies_of_training_images_are_cautions(tmp_path):
    write(tmp_path, yolo("train: images/train\nval: images/val") | {"images/train/t.jpg": None})
    picture = (tmp_path / "images/train/t.jpg").read_bytes()
    (tmp_path / "images/train/t.jpg").write_bytes(picture[:-3] + b"\x01" + picture[-2:])
    assert Pictures.read(tmp_path, None, None).cautions == []
    (tmp_path / "images/val/copy.jpg").write_bytes((tmp_path / "images/train/t.jpg").read_bytes())
    overlap, missing = Pictures.read(tmp_path, None, 1).cautions
    assert "overlaps 'train': 1 of its 2 images" in overlap
    assert "1 of the 2 images have no label file" in missing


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
