import json
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.images import read_image
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.data.messages import image_of
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.data.thermal import eight_bit

COUNTS = np.linspace(7000, 8020, 60 * 80).round().astype(np.uint16).reshape(60, 80)


def test_sixteen_bits_are_stretched_in_order_whatever_a_stuck_pixel_says():
    stuck = COUNTS.copy()
    stuck[0, 0], stuck[-1, -1] = 0, 65535
    greys = eight_bit(stuck)[..., 0].ravel().astype(int)
    assert (np.diff(greys) >= 0).all()
    assert np.abs(greys - (COUNTS.ravel() - 7000) / 4).max() <= 1


def test_a_blank_view_does_not_become_noise():
    assert np.ptp(eight_bit(np.random.default_rng(0).integers(9000, 9005, (60, 80), np.uint16))) <= 5


@pytest.mark.parametrize("encoding", ["mono16", "16UC1", "mono8", "8UC1"])
@pytest.mark.parametrize("big", [False, True])
def test_a_topic_and_a_file_give_the_same_frame(encoding, big, tmp_path):
    pixels = COUNTS if "16" in encoding else (COUNTS % 256).astype(np.uint8)
    padded = np.pad(pixels, ((0, 0), (0, 3))).astype(pixels.dtype.newbyteorder(">" if big else "<"))
    message = SimpleNamespace(
        height=60, width=80, step=padded.strides[0], encoding=encoding, is_bigendian=big, data=padded.tobytes()
    )
    for name, saved in (("a.png", pixels), ("b.tiff", pixels), ("c.png", np.dstack([pixels] * 3))):
        cv2.imwrite(str(tmp_path / name), saved)
        assert np.array_equal(image_of(message, "/ir"), read_image(tmp_path / name))


@pytest.mark.parametrize(("above", "below"), [(0, 2), (3, 0), (0, 4)])
@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_telemetry_rows_do_not_set_the_range(above, below, kind):
    status = np.zeros((above + below, 80), np.uint16)
    status[0, :30] = np.random.default_rng(0).integers(0, 65536, 30)
    greys = eight_bit(np.vstack([status[:above], COUNTS, status[above:]]).astype(kind))
    assert np.array_equal(greys[above : above + 60], eight_bit(COUNTS.astype(kind)))


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("32FC1", (COUNTS / 100 - 75).astype(np.float32)),
        ("32FC1", (COUNTS / 65535).astype(np.float32)),
        ("64FC1", COUNTS / 100 + 220),
        ("16SC1", COUNTS.astype(np.int16) - 7500),
    ],
)
def test_floats_and_signed_counts_are_mapped_as_sixteen_bits_are(encoding, pixels, tmp_path):
    message = SimpleNamespace(height=60, width=80, step=0, encoding=encoding, is_bigendian=0, data=pixels.tobytes())
    cv2.imwrite(str(tmp_path / "a.tiff"), pixels)
    for image in (image_of(message, "/ir"), read_image(tmp_path / "a.tiff")):
        assert np.abs(image[..., 0] - (COUNTS - 7000) / 4).max() <= 1


def test_a_pixel_without_a_reading_sets_nothing():
    celsius = (COUNTS / 100).astype(np.float32)
    celsius[20:22], celsius[30] = np.nan, np.inf
    assert np.abs(eight_bit(celsius)[:20, :, 0] - (COUNTS[:20] - 7000) / 4).max() <= 1
    assert not eight_bit(np.full((20, 20), np.nan)).any()


def test_a_video_and_a_tiff_stack_of_sixteen_bits_get_the_same_mapping(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tiff"), [COUNTS, COUNTS + 500])
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", width=80, height=60, pix_fmt="gray16le")
        for counts in (COUNTS, COUNTS + 500):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(counts, "gray16le")))
        container.mux(stream.encode())
    for name in ("a.tiff", "a.mkv"):
        greys = [shot.frame.image[..., 0] for _, shot in Recording(parse({"source": str(tmp_path / name)}))]
        assert [np.abs(grey - (COUNTS - 7000) / 4).max() <= 1 for grey in greys] == [True, True]


def put(path, text=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.zeros((100, 200), np.uint8)) if text is None else path.write_text(text)


def contents(data, split):
    return [
        (str(each.path.relative_to(data)), [(o.label, tuple(map(round, o.box))) for o in each.load()[1]])
        for each in LabelledSet(data).split(split)
    ]


def voc(name, **edges):
    box = "".join(f"<{edge}>{value}</{edge}>" for edge, value in edges.items())
    return f"<annotation><object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"


def m3fd(folder, count):
    for number in range(count):
        for kind in ("Ir", "Vis"):
            put(folder / f"M3FD_Detection/{kind}/{number:05}.png")
        put(folder / f"M3FD_Detection/Annotation/{number:05}.xml", voc("People", xmin=11, ymin=21, xmax=40, ymax=60))


def test_m3fd_gives_its_infrared_images(tmp_path):
    m3fd(tmp_path, 1)
    assert contents(tmp_path, "train") == [("M3FD_Detection/Ir/00000.png", [("People", (10, 20, 40, 60))])]


@pytest.mark.parametrize(
    ("file", "image"),
    [
        ("FLIR_ADAS_v2/images_thermal_val/coco.json", "data/video-a-frame-000001-b.jpg"),
        ("FLIR_ADAS_1_3/val/thermal_annotations.json", "thermal_8_bit/FLIR_08863.jpeg"),
    ],
)
def test_flir_gives_its_thermal_images_and_the_classes_in_use(file, image, tmp_path):
    document = {
        "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
        "images": [{"id": 0, "file_name": image}],
        "annotations": [{"image_id": 0, "category_id": 3, "bbox": [10, 20, 30, 40], "iscrowd": False}],
    }
    for name in (file, "FLIR_ADAS_v2/images_rgb_val/coco.json"):
        put(tmp_path / name, json.dumps(document))
        put((tmp_path / name).parent / image)
    assert LabelledSet(tmp_path).names == ["car"]
    assert contents(tmp_path, "val") == [(f"{file.rpartition('/')[0]}/{image}", [("car", (10, 20, 40, 60))])]


def test_kaist_splits_by_set_and_prefers_the_corrected_labels(tmp_path):
    for frame in ("set05/V000/{}I00001", "set05/V000/{}I00003", "set06/V001/{}I00018", "set06/V001/{}I00019"):
        put(tmp_path / f"images/{frame.format('lwir/')}.jpg")
        put(tmp_path / f"annotations-xml-new/{frame.format('')}.xml", voc("person", x=10, y=20, w=30, h=40))
    put(tmp_path / "imageSets/test-all-20.txt", "set06/V001/I00019\r\n")
    lines = "% bbGt version=3\nperson 1 2 3 4 0 0 0 0 0 0 0\npeople 5 5 9 9 0 0 0 0 0 0 0\nperson 7 7 7 7 0 0 0 0 0 1 0"
    put(tmp_path / "sanitized_annotations/sanitized_annotations/set05_V000_I00003.txt", lines)
    assert contents(tmp_path, "test") == [("images/set06/V001/lwir/I00019.jpg", [("person", (10, 20, 40, 60))])]
    assert contents(tmp_path, "train") == [("images/set05/V000/lwir/I00003.jpg", [("person", (1, 2, 4, 6))])]
    assert len(LabelledSet(tmp_path).split("train")[0].ignored) == 2


def test_kaist_takes_its_sanitized_xml_before_the_first(tmp_path):
    put(tmp_path / "images/set06/V000/lwir/I00019.jpg")
    for folder, x in (("annotations-xml", 10), ("annotations-xml-new-sanitized", 12)):
        put(tmp_path / f"{folder}/set06/V000/I00019.xml", voc("person", x=x, y=20, w=30, h=40))
        assert contents(tmp_path, "test")[0][1] == [("person", (x, 20, x + 30, 60))]


def test_a_saved_split_parts_a_set_in_runs_and_notices_a_missing_image(tmp_path):
    m3fd(tmp_path / "set", 100)
    LabelledSet(tmp_path / "set").save_split(tmp_path / "split.json")
    parts = [
        [int(e.path.stem) for e in LabelledSet(tmp_path / "split.json").split(s)] for s in ("train", "val", "test")
    ]
    assert sorted(number for part in parts for number in part) == list(range(100))
    assert (len(parts[2]), parts[2][:4]) == (20, [6, 7, 16, 17])
    (tmp_path / "set/M3FD_Detection/Annotation/00006.xml").unlink()
    with pytest.raises(UserError, match="00006"):
        LabelledSet(tmp_path / "split.json").split("test")


def test_a_saved_split_keeps_a_sets_own(data, tmp_path):
    LabelledSet(data / "hit-uav").save_split(tmp_path / "split.json")
    assert LabelledSet(tmp_path / "split.json").split("test") == LabelledSet(data / "hit-uav").split("test")
