"""Bags as recorders leave them: split, compressed, without metadata, and cut off."""

import contextlib
import shutil
import sqlite3

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer as Writer1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin
from rosbags.rosbag2 import Writer as Writer2
from rosbags.typesys import Stores, get_typestore

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.recordings import Recording
from support.tools import ad_yolo, summary

IMAGE, COUNT = "sensor_msgs/msg/Image", 12
KINDS = ["ros1", "ros1-bz2", "ros1-lz4", "mcap-zstd", "mcap-lz4", "mcap-none", "sqlite"]


def raw(number, stamp_s=None, old=False):
    """The first pixel counts the frames. The rest is noise, so that compression leaves its size."""
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    stamp = store.types["builtin_interfaces/msg/Time"](number + 1 if stamp_s is None else stamp_s, 0)
    header = store.types["std_msgs/msg/Header"](stamp=stamp, frame_id="", **({"seq": 0} if old else {}))
    pixels = np.random.default_rng(number).integers(0, 256, 48 * 64, np.uint8)
    pixels[0] = number
    message = store.types[IMAGE](header, 48, 64, "mono8", 0, 64, pixels)
    return bytes((store.serialize_ros1 if old else store.serialize_cdr)(message, IMAGE))


def ros2_bag(path, numbers=range(COUNT), storage="SQLITE3", mode=None, stamps=None):
    writer = Writer2(path, version=8, storage_plugin=StoragePlugin[storage])
    if mode:
        writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/cam", IMAGE, typestore=get_typestore(Stores.ROS2_HUMBLE))
        for number in numbers:
            writer.write(connection, (number + 1) * 10**8, raw(number, stamps and stamps[number]))
    return next(file for file in path.iterdir() if file.suffix != ".yaml")


def bag_file(folder, kind):
    family, _, method = kind.partition("-")
    if family == "sqlite":
        return ros2_bag(folder / "a").rename(folder / "a.db3")
    if family == "ros1":
        writer = Writer1(folder / "a.bag")
        writer.chunk_threshold = 5000
        if method:
            writer.set_compression(Writer1.CompressionFormat[method.upper()])
        with writer:
            connection = writer.add_connection("/cam", IMAGE, typestore=get_typestore(Stores.ROS1_NOETIC))
            for number in range(COUNT):
                writer.write(connection, number + 1, raw(number, old=True))
        return folder / "a.bag"
    with (folder / "a.mcap").open("wb") as file:
        writer = McapWriter(file, chunk_size=5000, compression=CompressionType[method.upper()])
        writer.start("ros2")
        channel = writer.register_channel("/cam", "cdr", writer.register_schema(IMAGE, "", b""))
        for number in range(COUNT):
            writer.add_message(channel, number + 1, raw(number), number + 1)
        writer.finish()
    return folder / "a.mcap"


def read(path):
    recording = Recording(parse({"source": str(path)}))
    return [int(shot.frame.image[0, 0, 0]) for _, shot in recording], recording.faults


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_file_has_no_faults_and_a_cut_one_gives_what_is_there(kind, tmp_path):
    file = bag_file(tmp_path, kind)
    assert read(file) == (list(range(COUNT)), [])
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    numbers, (fault,) = read(file)
    assert numbers == list(range(len(numbers)))
    assert 3 < len(numbers) < COUNT
    assert "cut off" in fault


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
@pytest.mark.parametrize("mode", [None, "FILE", "MESSAGE"])
def test_a_folder_is_read_with_its_metadata_and_without(storage, mode, tmp_path):
    file = ros2_bag(tmp_path / "bag", storage=storage, mode=mode)
    with_metadata = read(tmp_path / "bag")
    (tmp_path / "bag/metadata.yaml").unlink()
    assert with_metadata == read(tmp_path / "bag") == read(file) == (list(range(COUNT)), [])


def test_a_split_bag_is_read_in_order_and_a_missing_part_is_named(tmp_path):
    (tmp_path / "bag").mkdir()
    for part in (0, 2, 10):
        ros2_bag(tmp_path / str(part), [part, part + 1]).rename(tmp_path / f"bag/bag_{part}.db3")
    listed = "rosbag2_bagfile_information: {relative_file_paths: [bag_0.db3, bag_1.db3, bag/bag_2.db3, bag_10.db3]}"
    (tmp_path / "bag/metadata.yaml").write_text(listed)
    assert read(tmp_path / "bag") == ([0, 1, 2, 3, 10, 11], [f"'{tmp_path / 'bag'}' lacks its file 'bag_1.db3'"])


def test_messages_in_the_log_of_a_crashed_recorder_are_read(tmp_path):
    file = ros2_bag(tmp_path / "bag", range(2))
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute("pragma journal_mode=wal")
        database.execute("insert into messages (topic_id, timestamp, data) values (1, 9, ?)", [raw(2)])
        shutil.copytree(tmp_path / "bag", tmp_path / "crashed")
    assert read(tmp_path / "crashed") == ([0, 1, 2], [])


@pytest.mark.parametrize("stamps", [[0] * 4, [7] * 4, [9, 10, 2, 3], [-5, 0, 3, 3]])
def test_any_stamps_give_every_frame_in_the_order_of_recording(stamps, tmp_path):
    ros2_bag(tmp_path / "bag", range(4), stamps=stamps)
    frames = [shot.frame for _, shot in Recording(parse({"source": str(tmp_path / "bag")}))]
    assert [frame.image[0, 0, 0] for frame in frames] == [0, 1, 2, 3]
    assert (np.diff([-1, *(frame.stamp_ns for frame in frames)]) > 0).all()


def test_replay_scores_a_cut_off_bag_and_says_so(tmp_path):
    file = bag_file(tmp_path, "mcap-zstd")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    done = ad_yolo("replay", file, "--out", tmp_path / "run")
    assert "is cut off or damaged" in done.stdout
    assert summary(tmp_path / "run")["frames"] == len(read(file)[0])


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return [bag_file(tmp_path_factory.mktemp(kind), kind) for kind in KINDS]


@given(
    st.integers(0, len(KINDS) - 1), st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=8)), max_size=9)
)
def test_any_damage_gives_frames_or_one_line(samples, index, blots):
    content, damaged = bytearray(samples[index].read_bytes()), samples[index].with_stem("damaged")
    for share, blot in blots:
        at = int(share**3 * (len(content) - 8))  # mostly in the headers
        content[at : at + len(blot)] = blot
    damaged.write_bytes(content)
    try:
        numbers, faults = read(damaged)
    except UserError as error:
        numbers, faults = [], [str(error)]
    assert numbers or faults
    assert not any("\n" in fault for fault in faults)
