import sqlite3
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rosbags.rosbag1 import Writer as Writer1
from rosbags.rosbag2 import Writer as Writer2
from rosbags.typesys import Stores, get_typestore

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.data.messages import image_of
from ad_yolo_ros.data.mot import MotTruth
from ad_yolo_ros.data.recordings import Recording

IMAGE = "sensor_msgs/msg/Image"


def shots(source, **given):
    return [shot for _, shot in Recording(parse({"source": str(source), **given}))]


def write_bag(path, topics):
    """Three frames a topic, all with one stamp; the red channel counts them."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    stamp = store.types["builtin_interfaces/msg/Time"](5, 0)
    header = store.types["std_msgs/msg/Header"](stamp=stamp, frame_id="", **({"seq": 0} if old else {}))
    with Writer1(path) if old else Writer2(path, version=8) as writer:
        for topic in topics:
            connection = writer.add_connection(topic, IMAGE, typestore=store)
            for count in range(3):
                message = store.types[IMAGE](header, 2, 2, "rgb8", 0, 6, np.array([count, 0, 9] * 4, np.uint8))
                writer.write(
                    connection, count + 1, (store.serialize_ros1 if old else store.serialize_cdr)(message, IMAGE)
                )
    return path


@pytest.mark.parametrize("name", ["old.bag", "new", "new/new.db3"])
def test_bags_give_their_frames_in_order_as_bgr(tmp_path, name):
    write_bag(tmp_path / name.partition("/")[0], ["/cam"])
    found = shots(tmp_path / name)
    assert [shot.frame.image[0, 0].tolist() for shot in found] == [[9, 0, 0], [9, 0, 1], [9, 0, 2]]
    assert [shot.frame.stamp_ns for shot in found] == [5_000_000_000, 5_100_000_000, 5_200_000_000]


def test_several_topics_are_listed_and_one_can_be_chosen(tmp_path):
    bag = write_bag(tmp_path / "two", ["/left", "/right"])
    with pytest.raises(UserError, match="/left, /right"):
        shots(bag)
    assert len(shots(bag, topic="right")) == 3


def test_a_bag_whose_image_topic_is_empty_is_no_success(tmp_path):
    bag = write_bag(tmp_path / "empty", ["/cam"])
    with sqlite3.connect(bag / "empty.db3") as database:
        database.execute("delete from messages")
    with pytest.raises(UserError, match="no frames"):
        shots(bag)


def test_real_recordings(data):
    assert [shot.frame.size for shot in shots(data / "bags/aruco_images.bag")] == [(1280, 960)]
    video = shots(data / "video/test_video.mp4", frames="37:")
    assert (len(video), video[0].frame.size, video[1].frame.stamp_ns - video[0].frame.stamp_ns) == (
        2,
        (1280, 720),
        40_000_000,
    )
    for name in ("talker-mcap", "talker-sqlite3"):
        with pytest.raises(UserError, match=r"no image topic.*/topic"):
            shots(data / "bags" / name)


def test_a_folder_is_read_in_natural_order_without_its_stray_files(tmp_path):
    for name, grey in (("f10.PNG", 10), ("f2.png", 2), (".f1.png", 99)):
        (tmp_path / name).write_bytes(cv2.imencode(".png", np.full((4, 4), grey, np.uint8))[1])
    (tmp_path / "notes.txt").write_text("x")
    assert [shot.frame.image[0, 0, 0] for shot in shots(tmp_path)] == [2, 10]


def test_padded_rows_are_honoured():
    message = SimpleNamespace(
        height=2, width=1, step=4, encoding="bgr8", is_bigendian=0, data=bytes([1, 2, 3, 0, 4, 5, 6, 0])
    )
    assert image_of(message, "/cam").tolist() == [[[1, 2, 3]], [[4, 5, 6]]]


@pytest.mark.parametrize(
    "text",
    [
        "1,7,40.5,40,20,20\n1,8,0,0,15,15\n",
        "\ufeffTruth for run 3\r\n\r\nFrame;ID;X;Y;W;H\r\n1;7;40,5;40;20;20\r\n;;;;;\r\n1;8;0;0;15;15",
        "1 8 0 0 15 15 1 -1 -1 -1\n1  7 40.5 40 20 20 1 -1 -1 -1\n",
        '"id","frame","x","y","h","w"\n"7","1","40.5","40","20","20"\n"8","1","0","0","15","15"\n',
    ],
)
def test_truth_as_people_save_it(tmp_path, text):
    (tmp_path / "gt.txt").write_text(text, encoding="utf-8", newline="")
    truth = MotTruth(tmp_path / "gt.txt", "car", None).at(1, (100, 100))
    assert (truth.box, [other.box for other in truth.others]) == ((40.5, 40, 60.5, 60), [(0, 0, 15, 15)])


@pytest.mark.parametrize(
    ("text", "words"), [("0,1,5,5,20,20", "count from 1"), ("1,1,5,5,20,20\n2,1,5", "line 2"), ("", "no rows")]
)
def test_bad_truth_is_named(tmp_path, text, words):
    (tmp_path / "gt.txt").write_text(text)
    with pytest.raises(UserError, match=words):
        MotTruth(tmp_path / "gt.txt", "car", None)


def test_a_public_labelled_set_has_the_counts_that_its_makers_give(data):
    examples = LabelledSet(data / "hit-uav").split("val")
    assert (len(examples), sum(o.label == "car" for example in examples for o in example.objects)) == (200, 758)
