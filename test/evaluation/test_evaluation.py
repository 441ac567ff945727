import pytest

from ad_yolo_ros.data.labelled import LabelledSet
from support.tools import ad_yolo, summary


def test_evaluate_scores_each_detector_clean_attacked_and_under_both_controls(small_set, tmp_path):
    weights = "--weights", "baseline", "ad-yolo-plus"
    pictures = "--data", small_set, "--split", "train", "--min-px", 24  # the defence was taught few patches on far cars
    ad_yolo("evaluate", *weights, "--patch", "baseline", *pictures, "--out", tmp_path)
    found = {(each["weights"], each["patch"]): each for each in summary(tmp_path)["results"]}
    assert list(found) == [(w, p) for w in weights[1:] for p in ("none", "baseline", "grey", "noise")]
    objects = (each for example in LabelledSet(small_set).split("train") for each in example.load()[1])
    cars = sum(each.label == "car" and each.box.area * 0.6**2 >= 24**2 for each in objects)
    clean, attacked, defended = (
        found["baseline", "none"],
        found["baseline", "baseline"],
        found["ad-yolo-plus", "baseline"],
    )
    assert (clean["targets"], clean["attack_success_rate"], attacked["patch_ap50"]) == (cars, None, None)
    assert attacked["target_ap50"] < min(found["baseline", "grey"]["target_ap50"], defended["target_ap50"]) - 0.1
    assert defended["patch_ap50"] > 0.6
    assert clean["map50"] == pytest.approx(
        sum(ap["ap50"] for ap in clean["by_class"].values()) / len(clean["by_class"])
    )
    notes = " ".join(summary(tmp_path)["cautions"])
    assert "training images" in notes
    assert "not known to be optimised against ad-yolo-plus" in notes


def test_map_on_real_photos_is_what_cocos_own_tools_make_of_the_same_boxes(data, coco_model, tmp_path):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    from ad_yolo_ros.config.settings import parse
    from ad_yolo_ros.data.images import read_image
    from ad_yolo_ros.detect.detector import Detector

    ad_yolo(
        "evaluate", "--weights", coco_model, "--data", data / "coco-sample", "--target", "person", "--out", tmp_path
    )
    truth, detector = COCO(data / "coco-sample/instances.json"), Detector(coco_model, parse({"threshold": 0.001}))
    ids = {each["name"]: key for key, each in truth.cats.items()}
    boxes = [
        {
            "image_id": key,
            "category_id": ids[f.label],
            "bbox": [*f.box[:2], f.box.width, f.box.height],
            "score": f.score,
        }
        for key, image in truth.imgs.items()
        for f in detector.detect(read_image(data / "coco-sample/images" / image["file_name"]))
        if f.label in ids
    ]
    theirs = COCOeval(truth, truth.loadRes(boxes), "bbox")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    (ours,) = summary(tmp_path)["results"]
    assert [ours["map50_95"], ours["map50"], ours["map75"]] == pytest.approx(theirs.stats[:3], abs=0.003)


def test_certified_recall_falls_as_the_patch_grows_and_comes_nearer(small_set, tmp_path):
    ad_yolo("certify", "--weights", "baseline", "--data", small_set, "--lines", 12, "--images", 4, "--out", tmp_path)
    found = {(r["patch_ratio"], r["cover"], r["place"]): r["certified_recall"] for r in summary(tmp_path)["results"]}
    assert found[0.1, 0, "far"] > found[0.5, 0.3, "over"]
    for ratio in (0.1, 0.3, 0.5):
        assert (
            found[0.1, 0, "centre"] >= found[ratio, 0, "centre"] >= found[ratio, 0, "over"] >= found[ratio, 0.3, "over"]
        )
    assert "49 times" in (tmp_path / "report.html").read_text()


def test_a_sets_vehicles_are_scored_against_any_of_a_models_kinds(data, coco_model, tmp_path):
    """The set has the one class `vehicle`, and the model has car, truck and bus."""
    options = "--target", "vehicle", "--min-px", 20, "--images", 30, "--out", tmp_path
    ad_yolo("evaluate", "--weights", coco_model, "--data", data / "vehicles/street-photos", *options)
    (result,) = summary(tmp_path)["results"]
    assert list(result["by_class"]) == ["vehicle"]
    assert result["target_ap50"] > 0.85


def test_an_object_under_min_px_is_neither_missed_nor_a_false_positive(small_set, tmp_path):
    options = "--weights", "baseline", "--target", "vehicle", "--data", small_set, "--split", "train"
    ad_yolo("evaluate", *options, "--min-px", 40, "--out", tmp_path)
    (result,) = summary(tmp_path)["results"]
    objects = (each for example in LabelledSet(small_set).split("train") for each in example.load()[1])
    assert result["targets"] == sum(each.label != "person" and each.box.area * 0.6**2 >= 40**2 for each in objects)
    assert result["target_ap50"] > 0.9
    assert result["false_positives_per_frame"] < 0.3
