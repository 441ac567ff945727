import socket

import pytest

from support.tools import ROOT, ad_yolo

PICTURE = str(ROOT / "models/baseline/patch.png")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fly", "invalid choice"),
        ("run wieghts:=baseline", "did you mean 'weights'"),
        ("run baseline", "unknown argument 'baseline'"),
        ("run weights:=absent.onnx", "'absent.onnx' are not a file"),
        ("run weights:=junk.onnx", "not a valid ONNX model"),
        ("run weights:=junk.pt", "not a PyTorch checkpoint"),
        ("run locator_weights:=absent.onnx", "absent.onnx"),
        ("run patch:=junk.png", "'junk.png' is not an image"),
        ("run target:=giraffe", "no class 'giraffe'; set target to one of: car"),
        ("run runtime:=abacus", "unknown runtime"),
        ("run precision:=int8", "export --int8"),
        ("run precision:=fp16 runtime:=onnxruntime", "is fp32, not fp16"),
        ("run weights:=junk.engine", "class_names:="),
        ("run weights:=junk.engine class_names:=car runtime:=onnxruntime", "are a TensorRT engine"),
        ("export --int8", "--int8 needs --data"),
        ("export --int8 --data absent", "does not exist"),
        ("export --int8 --data junk.mp4", "video that can be decoded"),
        ("export --out junk.onnx", "'junk.onnx' exists"),
        ("export --input-size 640x480", "fixed input size"),
        ("export --runtime onnxruntime", "needs nothing built ahead"),
        ("export --runtime onnxruntime --precision fp16 --out new.onnx", "fp16 is a precision of TensorRT"),
        ("bench --only replay --frames 5", "from 10 to"),
        ("bench --only replay --out earlier", "not an empty folder"),
        ("bench --only replay --weights junk.onnx", "not a valid ONNX model"),
        ("doctor --source airsim://127.0.0.1:{port}", "AirSim was asked for"),
        ("run source:=airsim://127.0.0.1:{port}", "no simulator at"),
        ("run source:=absent.mp4", "does not exist"),
        ("run out:=earlier", "not an empty folder"),
        ("run source:={picture} drive:=true", "a file never drives"),
        ("run source:=/cam/image_raw drive:=true", "drive_on_sim_weights:=true"),
        ("run source:=/cam/image_raw drive:=true drive_on_sim_weights:=true patch:=grey", "drive_under_attack:=true"),
        ("run source:=/ad_yolo/camera/image_raw", "a topic that this run publishes"),
        ("demo --out earlier", "not an empty folder"),
        ("replay absent.mcap", "does not exist"),
        ("replay junk.mcap", "cannot be read"),
        ("replay junk.db3", "cannot be read"),
        ("replay junk.mp4", "video that can be decoded"),
        ("replay earlier", "no frames"),
        ("replay {picture} --truth absent.txt", "absent.txt"),
        ("replay {picture} --holds-patch", "needs --truth"),
        ("replay {picture} --out earlier", "not an empty folder"),
        ("campaign --rounds 0", "above 0"),
        ("campaign --source airsim://127.0.0.1:{port}", "no simulator at"),
        ("record --source airsim://127.0.0.1:{port}", "no simulator at"),
        ("campaign --scheduler tcp://127.0.0.1:{port}", "no Dask scheduler"),
        ("campaign --fail-under speed=3", "FIGURE=NUMBER"),
        ("campaign --weights junk.onnx --fail-under 0.9", "or ask for --patch none"),
        ("replay {picture} --fail-under track_kept=0.9", "FIGURE=NUMBER"),
        ("campaign --rounds 1000000", "at most 100000"),
        ("replay {picture} --patch grey --placement decal", "needs the built-in simulator"),
        ("replay {picture} --defence patchzero --defence-weights junk.onnx", "do not load"),
        ("evaluate --data earlier", "is in no YOLO, COCO"),
        ("certify --data earlier --patch-ratio 2", "at most 1"),
        ("train --method standard --data earlier --out new", "not a labelled set"),
        ("patch --weights baseline --data {picture} --objective melt --out new.png", "unknown objective"),
        ("patch --weights baseline --data absent.mp4 --out new.png", "does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(request, tmp_path, arguments, words):
    if arguments.startswith("run"):
        request.getfixturevalue("ros")
    for suffix in ("onnx", "pt", "engine", "png", "mcap", "db3", "mp4"):
        (tmp_path / f"junk.{suffix}").write_text("junk")
    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/frames.csv").write_text("kept")
    before = sorted(tmp_path.rglob("*"))
    with socket.socket() as unheard:  # a port that is ours, and on which nothing listens
        unheard.bind(("127.0.0.1", 0))
        done = ad_yolo(
            *(word.format(port=unheard.getsockname()[1], picture=PICTURE) for word in arguments.split()),
            check=False,
            cwd=tmp_path,
        )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert words in line
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / "earlier/frames.csv").read_text() == "kept"
