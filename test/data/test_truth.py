"""Truth files as the tracking benchmarks and labelling tools write them."""

import cv2
import numpy as np
import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.mot import MotTruth
from ad_yolo_ros.data.recordings import Recording
from support.tools import ad_yolo, summary

CAR, PERSON = (10, 20, 40, 40), (45, 40, 55, 60)


def truth_in(folder, text, target="car"):
    (folder / "gt.txt").write_text(text)
    return MotTruth(folder / "gt.txt", target, None)


def two(car, person):
    """The person is nearer the centre."""
    return f"1,1,10,20,30,20,{car}\n1,2,45,40,10,20,{person}\n"


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (two("1,4,0,0", "1,1,0,1"), ""),
        (two("1,3,1.0", "1,1,0.8"), ""),
        (two("0,3,1.0", "1,1,0.8"), ""),
        (two("1,3", "1,1"), ""),
        (two("1,1,1.0", "1,3,1.0"), "Car\ndog\npedestrian\n"),
        ("frame,id,x,y,w,h,label\n" + two("car", "person"), ""),
    ],
    ids=["visdrone", "mot16", "mot17", "eight-columns", "cvat", "named"],
)
def test_the_target_is_of_the_class_that_is_followed(tmp_path, text, labels):
    if labels:
        (tmp_path / "labels.txt").write_text(labels)
    for target, box in (("car", CAR), ("vehicle", CAR), ("person", PERSON)):
        truth = truth_in(tmp_path, text, target).at(1, (100, 100))
        assert (truth.box, truth.visible > 0.5, truth.others[0].is_a(target)) == (box, True, False)


@pytest.mark.parametrize("text", [two("1,1,1", "1,1,1"), two("1,-1,-1,-1", "1,-1,-1,-1"), two("1,4,7.5,0", "1,1,9,0")])
def test_without_classes_every_row_is_of_the_targets(tmp_path, text):
    assert truth_in(tmp_path, text).at(1, (100, 100)).box == PERSON


@pytest.mark.parametrize("text", [two("1,2,1", "1,1,1"), two("1,3,1", "1,0,1")])
def test_classes_that_cannot_be_told_are_refused(tmp_path, text):
    with pytest.raises(UserError, match=r"labels\.txt"):
        truth_in(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "NaN,NaN,NaN,NaN\n10,20,30,20\n",
        "0\t0\t0\t0\r\n10\t20\t30\t20\r\n",
        "nan,nan,nan,nan,nan,nan,nan,nan\n10,30,30,20,40,30,20,40\n",
        "0,0,0,0\n10,20,40,20,40,40,10,40",
        "x1 y1 x2 y2\n0 0 0 0\n10 20 40 40",
    ],
)
def test_one_objects_boxes_are_a_line_for_each_frame(tmp_path, text):
    truth = truth_in(tmp_path, text)
    assert [truth.at(frame, (100, 100)).box for frame in (1, 2)] == [None, CAR]


def test_a_rectangle_at_the_left_edge_is_not_a_row_of_mot(tmp_path):
    assert truth_in(tmp_path, "1,20,40,20,40,40,1,40").at(1, (100, 100)).box == (1, 20, 40, 40)


def mot(count, x=10):
    return "".join(f"{frame + 1},1,{x},20,30,20\n" for frame in range(count))


def recording(folder, text):
    for number in range(10):
        cv2.imwrite(str(folder / f"{number}.png"), np.zeros((100, 100), np.uint8))
    (folder / "gt.txt").write_text(text)
    return {"source": str(folder), "truth": str(folder / "gt.txt")}


@pytest.mark.parametrize(
    ("text", "part", "fits"),
    [
        (mot(10), {}, True),
        (mot(11), {}, False),
        (mot(5), {}, False),
        (mot(5, x=85), {}, True),
        (mot(30), {"frames": "2:6"}, True),
        (mot(30), {"frames": "2:20"}, False),
        (mot(30), {"duration_s": 0.5}, True),
        ("10,20,30,20\n" * 9, {}, False),
        ("10,20,30,20\n" * 9 + "NaN,NaN,NaN,NaN", {}, True),
    ],
    ids=range(9),
)
def test_truth_of_another_length_is_a_fault(tmp_path, text, part, fits):
    read = Recording(parse(recording(tmp_path, text) | part))
    assert list(read)
    assert (read.faults == []) == fits


def test_the_verdict_and_the_summary_give_both_lengths(tmp_path):
    done = ad_yolo("replay", tmp_path, "--truth", recording(tmp_path, mot(60))["truth"], "--out", tmp_path / "run")
    assert "for 60 frames, and 10 were read" in " ".join(done.stdout.split())
    assert "60 frames" in summary(tmp_path / "run")["source_faults"][0]
