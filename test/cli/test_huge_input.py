"""Past each stated limit there is one line, and it comes without the memory that the input asks for."""

import io
import resource
import socket
import struct
import threading
import zlib

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from mcap.writer import Writer

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.mot import MotTruth
from support.tools import ad_yolo


def refusal(*arguments):
    done = ad_yolo(*arguments, check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 << 29,) * 2))
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_an_image_of_ten_billion_pixels(tmp_path):
    parts = b"IHDR" + struct.pack(">IIBBBBB", 10**5, 10**5, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(999)), b"IEND"
    chunks = (struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part)) for part in parts)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    assert "100000×100000 pixels" in refusal("replay", tmp_path)


def test_a_message_that_inflates_to_gigabytes(tmp_path):
    with zstandard.ZstdCompressor(1).stream_writer(packed := io.BytesIO(), closefd=False) as stream:
        for _ in range(2048):
            stream.write(bytes(1 << 20))
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        channel = writer.register_channel("/cam", "cdr", writer.register_schema("sensor_msgs/msg/Image", "", b""))
        writer.add_message(channel, 1, packed.getvalue(), 1)
        writer.finish()
    assert "limit of 512 MiB" in refusal("replay", tmp_path / "a.mcap")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("route: " + "[" * 40 + "]" * 40, "nested over 32"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "200,000 values"),
        ("route: &a [*a]", "200,000 values"),
        ("#" * (3 << 20), "2 MiB"),
        ("seed: 1\nseed: 2", "given twice"),
        ("seed: !!python/object/apply:os.getpid []", "not YAML"),
    ],
    ids=range(6),
)
def test_yaml(text, words, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    assert words in refusal("campaign", "--params-file", tmp_path / "a.yaml")


@pytest.mark.parametrize("reply", [b"\xdd\x0f\xff\xff\xff", b"\x91" * 5000], ids=range(2))
def test_a_simulators_reply(reply):
    with socket.create_server(("127.0.0.1", 0)) as server:
        held = []
        threading.Thread(target=lambda: held.append(server.accept()[0]) or held[0].sendall(reply), daemon=True).start()
        assert "msgpack-rpc" in refusal("record", "--source", f"airsim://127.0.0.1:{server.getsockname()[1]}")


WORDS = st.sampled_from([*"0123456789,;:|-.e \t\n\"'[]{}&*#", "nan", "inf", "1e999", "route", "seed", "frame", "\r\n"])


@given(st.lists(WORDS, max_size=40).map("".join))
def test_any_text_as_truth_or_parameters_is_read_or_refused(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "any.txt"
    file.write_text(text)
    for read in (lambda: MotTruth(file, "car", None).at(1, (9, 9)), lambda: parse({"params_file": str(file)})):
        try:
            found = read()
        except UserError as error:
            found = str(error)
        assert "nan," not in repr(found) or isinstance(found, str)
