import shutil
from collections import Counter

import pytest
import yaml

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.filling import filled, refined
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.training import label as labelling
from ad_yolo_ros.training.label import LabelRecipe, label
from support.tools import ad_yolo

DETR = "hf:facebook/detr-resnet-50"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_found_box_is_added_unless_it_repeats_an_object_or_a_part_of_one():
    given = Detection(Box(0, 0, 100, 100), "truck")
    found = {
        "again": Detection(Box(5, 5, 100, 100), "car", 0.9),
        "its cab": Detection(Box(0, 0, 50, 80), "truck", 0.9),
        "its driver": Detection(Box(0, 0, 50, 80), "person", 0.9),
        "new": Detection(Box(200, 0, 260, 50), "car", 0.95),
        "new again": Detection(Box(200, 0, 262, 50), "bus", 0.9),
    }
    assert filled([given], list(found.values())) == [given, found["new"], found["its driver"]]
    coarse = Detection(Box(200, 0, 262, 50), "vehicle")
    assert refined(coarse, [found["new again"]], ["car", "bus"]) == Detection(coarse.box, "bus")
    assert refined(coarse, [found["again"]], ["truck", "car"]).label == "truck"


def test_detr_labels_the_two_cars_of_a_dashcam_clip(data, tmp_path):
    options = "--every", 30, "--input-size", "864x480", "--out", tmp_path / "set"
    done = ad_yolo("label", data / "video/test_video.mp4", "--weights", DETR, *options)
    assert done.stderr == ""
    marks = yaml.safe_load((tmp_path / "set/data.yaml").read_text())
    assert (marks["labels"], marks["labelled_by"]["weights"]) == ("model-labelled", DETR)
    first, _ = LabelledSet(tmp_path / "set").split("train")
    cars = [each.box for each in first.load()[1] if each.label == "car"]
    for car in (Box(810, 408, 942, 495), Box(1005, 405, 1190, 497)):
        assert max(map(car.iou, cars)) > 0.8


def test_a_set_is_filled_in_and_split_resumes_and_is_left_as_it_was(small_set, tmp_path, monkeypatch):
    coarse = shutil.copytree(small_set, tmp_path / "coarse")
    (coarse / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [Vehicle]")
    for file in coarse.glob("labels/*/*.txt"):
        file.write_text("".join(file.read_text().splitlines(True)[:1]))  # the target alone
    before, save, saved = contents(coarse), labelling._save_labels, []

    def interrupted(*given):
        saved.append(given[-1])
        if len(saved) == 5:
            raise KeyboardInterrupt
        save(*given)

    monkeypatch.setattr(labelling, "_save_labels", interrupted)
    settings = parse({"source": str(coarse), "weights": "baseline", "out": str(tmp_path / "out")})
    with pytest.raises(KeyboardInterrupt):
        label(settings, LabelRecipe())
    _, counts, _ = label(settings, LabelRecipe())
    assert (len(saved), contents(coarse)) == (18 + 1, before)
    made, truth = (LabelledSet(each).split("train") for each in (tmp_path / "out", small_set))
    assert LabelledSet(tmp_path / "out").names == list(read_model("baseline").names)
    assert counts["car"] > 30
    right = Counter()
    for ours, real in zip(made, truth, strict=True):
        assert ours.path.read_bytes() == real.path.read_bytes()
        assert ours.objects[0].box == pytest.approx(real.objects[0].box, abs=1e-5)
        right.update(any(o.box.iou(t.box) > 0.5 and o.label == t.label for t in real.objects) for o in ours.objects)
    assert right[True] > 4 * right[False]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--weights", "baseline", "--classes", "boat,kite"], "none of the classes boat, kite"),
        (["--weights", "hf:no such/model"], "could not be loaded as a Hugging Face detector"),
    ],
)
def test_a_model_that_cannot_label_gets_one_line(small_set, tmp_path, more, cause):
    done = ad_yolo("label", small_set, *more, "--out", tmp_path / "out", check=False)
    assert (done.returncode, done.stderr.count("\n"), (tmp_path / "out").exists()) == (1, 1, False)
    assert cause in done.stderr


def test_the_output_may_not_lie_inside_the_input(small_set):
    with pytest.raises(UserError, match="inside the input"):
        label(parse({"source": str(small_set), "weights": "baseline", "out": str(small_set / "new")}), LabelRecipe())
