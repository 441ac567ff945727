"""Video in files, on a bag's topics and from cameras. A frame's grey is ten times its number."""

from fractions import Fraction

import av
import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from rosbags.rosbag1 import Writer as Writer1
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.sources import without_password
from ad_yolo_ros.data import video
from ad_yolo_ros.data.recordings import Recording
from support.rtsp import rtsp_camera
from support.tools import ad_yolo, rows

COUNT = 20
NUMBERS = list(range(1, COUNT + 1))
FOXGLOVE, FFMPEG = "foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
COMPRESSED = "sensor_msgs/msg/CompressedImage"


def frames():
    for number in NUMBERS:
        image = np.full((64, 96, 3), 10 * number, np.uint8)
        image[32:] = np.random.default_rng(number).integers(0, 256, (32, 96, 1))
        frame = av.VideoFrame.from_ndarray(image, "bgr24").reformat(format="yuv420p")
        frame.pts, frame.time_base = number, Fraction(1, 10)
        yield frame


def packets(encoder="libx264", b_frames=0):
    """Each with its frame's number, in the order in which they are sent. Every fifth frame is a key frame."""
    codec = av.CodecContext.create(encoder, "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = 96, 64, "yuv420p", Fraction(1, 10)
    given = f"keyint=5:scenecut=0:bframes={b_frames}:b-adapt=0:open-gop=0:qp=15"
    codec.options = {"x264-params": given} if encoder == "libx264" else {"x265-params": f"{given}:log-level=none"}
    return [(each.pts, bytes(each)) for frame in (*frames(), None) for each in codec.encode(frame)]


def read(source):
    recording = Recording(parse({"source": str(source)}))
    return {number: round(shot.frame.image[:16].mean() / 10) for number, shot in recording}, recording.faults


def in_step(numbers):
    return {number: number for number in numbers}


def write_bag(path, kind, text, sent, ros=2, wire=None):
    """`ros` is the version whose definitions the messages have, and `wire` that whose serialisation."""
    store, old = get_typestore(Stores.EMPTY), (wire or ros) == 1
    stock = get_typestore(Stores.ROS1_NOETIC if ros == 1 else Stores.ROS2_HUMBLE).fielddefs
    store.register({name: stock[name] for name in ("builtin_interfaces/msg/Time", "std_msgs/msg/Header", COMPRESSED)})
    sizes = "string encoding\nint32 width\nint32 height" if old else "int32 width\nint32 height\nstring encoding"
    fields = f"std_msgs/Header header\n{sizes}\nuint64 pts\nuint8 flags\nbool is_bigendian\nuint8[] data"
    store.register(get_types_from_msg(fields, FFMPEG))
    store.register(get_types_from_msg("time timestamp\nstring frame_id\nuint8[] data\nstring format", FOXGLOVE))
    raws = []
    for number, data in sent:
        stamp = store.types["builtin_interfaces/msg/Time"](number, 0)
        header = store.types["std_msgs/msg/Header"](stamp=stamp, frame_id="eye", **({"seq": 0} if ros == 1 else {}))
        values = {"header": header, "timestamp": stamp, "frame_id": "eye", "format": text, "encoding": text}
        values["data"] = np.frombuffer(data, np.uint8)
        message = store.types[kind](**{name: values.get(name, 0) for name, _ in store.fielddefs[kind][1]})
        raws.append(bytes((store.serialize_ros1 if old else store.serialize_cdr)(message, kind)))
    if path.suffix == ".bag":
        with Writer1(path) as writer:
            connection = writer.add_connection("/cam", kind, typestore=store)
            for index, raw in enumerate(raws):
                writer.write(connection, index + 1, raw)
        return path
    with path.open("wb") as file:
        writer = McapWriter(file)
        writer.start()
        name, definition = (kind.replace("/msg", ""), store.generate_msgdef(kind)[0]) if old else (kind, "")
        schema = writer.register_schema(name, "ros1msg" if old else "", definition.encode())
        channel = writer.register_channel("/cam", "ros1" if old else "cdr", schema)
        for index, raw in enumerate(raws):
            writer.add_message(channel, index + 1, raw, index + 1)
        writer.finish()
    return path


@pytest.mark.parametrize(
    ("kind", "text", "encoder"),
    [(FOXGLOVE, "h265", "libx265"), (FFMPEG, "h264_nvenc", "libx264"), (COMPRESSED, "h264", "libx264")],
)
@pytest.mark.parametrize(
    ("name", "ros", "wire"), [("a.mcap", 2, 2), ("a.mcap", 1, 1), ("a.bag", 1, 1), ("a.bag", 2, 1)]
)
def test_a_video_topic_gives_each_frame_with_its_own_stamp(kind, text, encoder, name, ros, wire, tmp_path):
    bag = write_bag(tmp_path / name, kind, text, packets(encoder, b_frames=2), ros, wire)
    assert read(bag) == (in_step(NUMBERS), [])
    stamps = [(shot.frame.stamp_ns / 1e9, shot.frame_id) for _, shot in Recording(parse({"source": str(bag)}))]
    assert stamps == [(number, "eye") for number in NUMBERS]


@pytest.mark.parametrize(("text", "encoder"), [("h264", "libx264"), ("hevc", "libx265")])
def test_frames_before_the_first_key_frame_keep_their_numbers_and_are_reported(text, encoder, tmp_path):
    found, (fault,) = read(write_bag(tmp_path / "a.mcap", COMPRESSED, text, packets(encoder)[2:]))
    assert found == {number - 2: number for number in range(6, COUNT + 1)}
    assert fault.startswith("3 frames")
    later = Recording(parse({"source": str(tmp_path / "a.mcap"), "frames": "4:"}))
    assert (len(list(later)), later.faults) == (15, [])


def test_parameter_sets_in_a_message_of_their_own_are_no_frame(tmp_path):
    (_, first), *rest = packets()
    at = first.index(b"\x00\x00\x01\x65")
    bag = write_bag(tmp_path / "a.mcap", COMPRESSED, "h264", [(1, first[:at]), (1, first[at:]), *rest])
    assert read(bag) == (in_step(NUMBERS), [])


@pytest.mark.parametrize(
    ("name", "encoder", "options"),
    [
        ("a.mkv", "libx264", {}),
        ("a.mkv", "libx264", {"live": "1"}),
        ("a.webm", "libvpx", {}),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("a.mp4", "libx264", {"movflags": "frag_every_frame+empty_moov"}),
        ("a.avi", "mpeg4", {}),
        ("a.ts", "libx264", {}),
        ("a.flv", "libx264", {}),
        ("a.wmv", "wmv2", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.h264", "libx264", {}),
    ],
)
def test_a_whole_video_has_no_faults_and_a_cut_one_has(name, encoder, options, tmp_path):
    with av.open(str(tmp_path / name), "w", options=options) as container:
        quality = {"qmax": "3"} if encoder in ("mpeg4", "wmv2", "mpeg2video") else {}
        stream = container.add_stream(encoder, rate=10, options=quality, width=96, height=64)
        for frame in (*frames(), None):
            container.mux(stream.encode(frame))
    assert read(tmp_path / name) == (in_step(NUMBERS), [])
    whole = (tmp_path / name).read_bytes()
    for share in (0.53, 0.71, 0.87):
        (tmp_path / name).write_bytes(whole[: int(len(whole) * share)])
        found, faults = read(tmp_path / name)
        assert (len(found) < COUNT, ["cut off" in fault for fault in faults]) == (True, [True])


@pytest.mark.parametrize("stalls", [False, True])
def test_an_rtsp_camera_is_read_until_it_stops_and_its_password_is_not_told(stalls, monkeypatch):
    monkeypatch.setattr(video, "SILENCE_S", 1.0)
    monkeypatch.setattr(video, "OPEN_S", 3.0)
    with rtsp_camera([data for _, data in packets()], "me:s3cr@t", stalls=stalls) as port:
        found, (fault,) = read(f"rtsp://me:s3cr%40t@127.0.0.1:{port}/live")
        with pytest.raises(UserError, match="401") as refusal:
            read(f"rtsp://me:s3crwrong@127.0.0.1:{port}/live")
    assert found in (in_step(NUMBERS), in_step(NUMBERS[:-1]))  # a frame is whole only when the next begins
    assert f"127.0.0.1:{port}/live' stopped sending" in fault
    assert "s3cr" not in fault + str(refusal.value)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("RTSP://me:a@b/c@camera/live", "RTSP://***@camera/live"),
        ("rtsp://camera/live?user=me&password=abc&channel=1", "rtsp://camera/live?user=me&password=***&channel=1"),
        ("runs/me@night/key=1.mp4", "runs/me@night/key=1.mp4"),
    ],
)
def test_a_password_is_taken_out_of_a_url(given, shown):
    assert without_password(given) == shown


def test_a_video_device_is_opened_through_v4l2_under_any_name(tmp_path, monkeypatch):
    real_open = av.open

    def device(address, format, **_):
        assert (address, format) == (str(tmp_path / "front"), "v4l2")
        return real_open("color=0x141414:size=96x64:rate=1:duration=2,format=yuyv422", format="lavfi")

    monkeypatch.setattr(av, "open", device)
    (tmp_path / "front").symlink_to("/dev/video63")
    assert read(tmp_path / "front")[0] == {1: 2, 2: 2}


def test_a_live_run_logs_in_to_its_camera_and_keeps_no_password(ros, tmp_path):
    with rtsp_camera([data for _, data in packets()], "me:s3cret", period_s=0.1) as port:
        source = f"source:=rtsp://me:s3cret@127.0.0.1:{port}/live"
        done = ad_yolo("run", source, "frames:=1:5", f"out:={tmp_path / 'run'}")
    assert len(rows(tmp_path / "run")) == 5
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"s3cret" not in written + (done.stdout + done.stderr).encode()
