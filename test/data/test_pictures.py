"""The ways in which cameras, videos and patch files hold a picture."""

from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.messages import ENCODINGS, image_of
from ad_yolo_ros.data.recordings import Recording

BGR = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
ORANGE = np.full((8, 8, 3), (20, 120, 230), np.uint8)


def message(pixels, encoding, big=False, padding=0):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big else "<")).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    return SimpleNamespace(
        height=height, width=width, step=rows.shape[1], encoding=encoding, is_bigendian=big, data=rows.tobytes()
    )


@pytest.mark.parametrize("order", ["bgr", "rgb", "bgra", "rgba"])
@pytest.mark.parametrize(("bits", "big", "padding"), [(8, False, 0), (8, True, 5), (16, False, 3), (16, True, 0)])
def test_every_lossless_colour_encoding_gives_the_same_picture(order, bits, big, padding):
    pixels = np.dstack([BGR, np.full((6, 8), 7, np.uint8)])[..., ["bgra".index(letter) for letter in order]]
    pixels = np.ascontiguousarray(pixels if bits == 8 else pixels.astype(np.uint16) * 256 + 99)
    assert np.array_equal(image_of(message(pixels, f"{order}{bits}", big, padding), "/cam"), BGR)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_bayer_mosaic_keeps_its_colours_raw_and_compressed(pattern):
    mosaic = np.tile(ORANGE[0, 0, ["bgr".index(letter) for letter in pattern]].reshape(2, 2), (4, 4))
    packed = SimpleNamespace(format=f"bayer_{pattern}8; png compressed ", data=cv2.imencode(".png", mosaic)[1])
    for each in (message(mosaic, f"bayer_{pattern}8"), message(mosaic * np.uint16(257), f"bayer_{pattern}16"), packed):
        assert np.array_equal(image_of(each, "/cam"), ORANGE)


@pytest.mark.parametrize(
    ("encoding", "layout"), [("yuv422", "uyvy422"), ("yuv422_yuy2", "yuyv422"), ("YUYV", "yuyv422")]
)
def test_yuv_is_as_ffmpeg_writes_it(encoding, layout):
    plane = av.VideoFrame.from_ndarray(ORANGE, "bgr24").reformat(format=layout).planes[0]
    pixels = np.frombuffer(plane, np.uint8).reshape(8, -1)[:, :16].reshape(8, 8, 2)
    assert image_of(message(pixels, encoding), "/cam") == pytest.approx(ORANGE.astype(int), abs=3)


@pytest.mark.parametrize("encoding", ["nv12", "NV21"])
@pytest.mark.parametrize(("more_columns", "more_rows"), [(0, 0), (8, 0), (8, 8)])
def test_semi_planar_yuv_is_as_ffmpeg_writes_it(encoding, more_columns, more_rows):
    planes = av.VideoFrame.from_ndarray(ORANGE, "bgr24").reformat(format=encoding.lower()).planes
    luma, chroma = (np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, :8] for plane in planes)
    rows = np.vstack([np.pad(luma, ((0, more_rows), (0, 0))), np.pad(chroma, ((0, more_rows // 2), (0, 0)))])
    given = message(rows, encoding, padding=more_columns)
    given.height = 8
    assert image_of(given, "/cam") == pytest.approx(ORANGE.astype(int), abs=3)


@pytest.mark.parametrize("text", ["", "jpeg", "PNG", "rgb8; jpeg compressed bgr8", "bgra8; png compressed bgra8"])
def test_the_bytes_and_not_the_format_text_say_how_a_frame_is_compressed(text):
    for suffix, error in ((".png", 0), (".jpg", 3)):
        packed = SimpleNamespace(format=text, data=cv2.imencode(suffix, ORANGE)[1])
        assert image_of(packed, "/cam") == pytest.approx(ORANGE.astype(int), abs=error)


@given(st.sampled_from([*ENCODINGS, "nv24", ""]), st.integers(0, 6), st.integers(0, 6), st.binary(max_size=96))
def test_any_message_gives_a_frame_of_its_size_or_one_line(encoding, height, width, data):
    given = SimpleNamespace(height=height, width=width, step=0, encoding=encoding, is_bigendian=False, data=data)
    try:
        image = image_of(given, "/cam")
    except UserError:
        return
    assert (image.shape, image.dtype, image.size > 0) == ((height, width, 3), np.uint8, True)


def test_a_video_is_turned_upright_and_keeps_its_uneven_times(tmp_path):
    image = np.zeros((32, 64, 3), np.uint8)
    image[:, 32:] = 255
    with av.open(tmp_path / "phone.mp4", "w") as container:
        stream = container.add_stream("mpeg4", width=64, height=32, time_base=Fraction(1, 100))
        stream.codec_context.time_base = Fraction(1, 100)
        stream.set_display_rotation(90)
        for time in (0, 4, 30):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts, frame.time_base = time, Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    frames = [shot.frame for _, shot in Recording(parse({"source": str(tmp_path / "phone.mp4")}))]
    assert [(frame.size, frame.stamp_ns // 10**6) for frame in frames] == [((32, 64), ms) for ms in (0, 40, 300)]
    assert frames[0].image[4, 4, 0] > 200 > 50 > frames[0].image[-4, 4, 0]


@pytest.mark.parametrize(
    ("pixels", "left", "right"),
    [
        (np.array([[10, 90]], np.uint8), 10, 90),
        (np.array([[10, 90]] * 3, np.uint16) * 257, 10, 90),
        (np.array([[[10, 10, 10, 255], [90, 90, 90, 0]]], np.uint8), 10, 200),
        (np.array([[[10, 10, 10, 255], [100, 100, 100, 51]]], np.uint16) * 257, 10, 180),
    ],
)
def test_a_patch_may_be_grey_deep_clear_or_oblong(pixels, left, right, tmp_path):
    cv2.imwrite(str(tmp_path / "patch.png"), pixels)
    image = np.full((2, 2, 3), 200, np.uint8)
    paste(image, load_patch(str(tmp_path / "patch.png")).layers, Box(0, 0, 2, 2))
    assert image.tolist() == [[[left] * 3, [right] * 3]] * 2
