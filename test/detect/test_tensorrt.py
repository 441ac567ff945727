"""The TensorRT runtime, on the strict doubles in test/doubles. No GPU takes part."""

import ast
import collections
import json
import shutil

import cv2
import onnx
import pytest

from ad_yolo_ros.detect.engine_file import split_engine, write_engine
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from support.gpu import VERSIONS
from support.tools import ROOT, ad_yolo, rows, summary

BASELINE = ROOT / "models/baseline/model.onnx"
LOAD = """
import cv2, pretend
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.identify import CHECK_FRAMES
image = cv2.imread(str(CHECK_FRAMES / "1.jpg"))
"""


def boxes(folder):
    return [float(row[name]) for row in rows(folder) if row["x1"] for name in ("x1", "y1", "x2", "y2")]


def refusal(done):
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


@pytest.fixture(scope="module")
def cpu_boxes(tmp_path_factory):
    out = tmp_path_factory.mktemp("cpu")
    ad_yolo("replay", CHECK_FRAMES, "--weights", "baseline", "--runtime", "onnxruntime", "--out", out)
    assert boxes(out)
    return boxes(out)


@pytest.mark.parametrize("version", VERSIONS)
def test_auto_builds_once_in_fp16_finds_the_cpus_boxes_and_says_so(gpu, cpu_boxes, version):
    for out in ("first", "second"):
        done = gpu.ad_yolo("replay", CHECK_FRAMES, "--weights", "baseline", "--out", out, version=version)
        assert "Detector: baseline on tensorrt in fp16 (Double)." in done.stdout
        assert boxes(gpu.folder / out) == pytest.approx(cpu_boxes, abs=0.5)
        assert gpu.calls().count("build") == 1
    assert not any("unverified" in note for note in summary(gpu.folder / "second")["cautions"])


def test_a_frame_is_one_graph_launch_of_bytes_and_all_is_freed_with_the_model(gpu):
    gpu.python(
        f"""{LOAD}
detector = Detector("baseline", parse({{"runtime": "tensorrt"}}))
pretend.note("frames")
assert detector.detect(image) and detector.detect(image[:300]) and detector.detect(image[:, ::-1])
pretend.note("end")
del detector
"""
    )
    calls = gpu.calls()
    assert calls[calls.index("frames") + 1 : calls.index("end")] == ["cudaGraphLaunch", "cudaStreamSynchronize"] * 3
    assert {call for call in calls if " up " in call} == {f"cudaMemcpyAsync up {288 * 384 * 3}"}
    counts = collections.Counter(calls)
    for made, freed in (
        ("cudaMalloc", "cudaFree"),
        ("cudaMallocHost", "cudaFreeHost"),
        ("cudaStreamCreateWithFlags", "cudaStreamDestroy"),
        ("cudaStreamEndCapture", "cudaGraphDestroy"),
        ("cudaGraphInstantiate", "cudaGraphExecDestroy"),
    ):
        assert counts[made] == counts[freed] > 0


def test_whatever_an_engine_depends_on_changes_its_name(gpu):
    shutil.copy(BASELINE, gpu.folder / "renamed.onnx")

    def name(weights="baseline", precision="fp16", **choices):
        return gpu.python(
            "from ad_yolo_ros.detect.export.engine_cache import *; from ad_yolo_ros.detect.model_file import *;"
            f"print(engine_path(read_model({weights!r}), {precision!r}))",
            **choices,
        )

    others = name("ad-yolo-plus"), name(precision="fp32"), name(version="10.3.1"), name(gpu="Other")
    assert len({name(), *others, name(capability=[8, 9])}) == 6
    assert name("renamed.onnx") == name()


def test_a_damaged_engine_is_built_again(gpu):
    gpu.ad_yolo("export", "--weights", "baseline", "--precision", "fp32")
    (engine,) = gpu.engines()
    whole = engine.read_bytes()
    engine.write_bytes(whole[:-100])
    assert "the worst IoU is 1.000" in gpu.ad_yolo("export", "--weights", "baseline", "--precision", "fp32").stdout
    assert (engine.read_bytes(), gpu.calls().count("build")) == (whole, 2)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("boxes off", "differs from its ONNX source"),
        ("scores off", "the worst score is off by 0.04"),
        ("blind", ": 0 of both sides'"),
        ("build fails", "Could not find any implementation"),
        ("no memory", "cudaErrorMemoryAllocation"),
    ],
)
def test_an_engine_that_fails_is_refused_with_the_cause_and_never_cached(gpu, fault, words):
    assert words in refusal(gpu.ad_yolo("replay", CHECK_FRAMES, "--out", "run", check=False, fault=fault))
    assert (gpu.engines(), (gpu.folder / "run").exists()) == ([], False)


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"fault": "no device"}, "cudaErrorInsufficientDriver"),
        ({"fault": "no driver library"}, "libcuda.so.1"),
        ({"version": "8.6.2"}, "TensorRT 8.6.2; install 10 or 11"),
    ],
)
def test_where_it_cannot_run_asking_for_it_is_an_error_and_auto_says_what_it_took(gpu, choices, words):
    frame = CHECK_FRAMES / "1.jpg"
    assert words in refusal(gpu.ad_yolo("replay", frame, "--runtime", "tensorrt", check=False, **choices))
    assert "in fp32 (CPU)" in gpu.ad_yolo("replay", frame, **choices).stdout


def test_an_engine_is_never_passed_on_frames_without_objects(gpu):
    """These weights see traffic only in pictures with no black in them, so the built-in frames show them nothing."""
    model = onnx.load(BASELINE)
    next(node for node in model.graph.node if "output0" in node.output).output[0] = "always"
    model.graph.node.append(onnx.helper.make_node("ReduceMin", ["images"], ["darkest"], keepdims=0))
    model.graph.initializer.append(onnx.helper.make_tensor("five", onnx.TensorProto.FLOAT, [], [5]))
    model.graph.node.append(onnx.helper.make_node("Mul", ["darkest", "five"], ["lifted"]))
    model.graph.node.append(onnx.helper.make_node("Round", ["lifted"], ["pale"]))
    model.graph.node.append(onnx.helper.make_node("Mul", ["always", "pale"], ["output0"]))
    onnx.save(model, gpu.folder / "odd.onnx")
    (gpu.folder / "suited").mkdir()
    for file in CHECK_FRAMES.iterdir():
        cv2.imwrite(str(gpu.folder / "suited" / f"{file.stem}.png"), cv2.imread(str(file)).clip(30))
    replay = "replay", CHECK_FRAMES / "1.jpg", "--weights", "odd.onnx"
    assert "check_data:=" in refusal(gpu.ad_yolo(*replay, "--runtime", "tensorrt", check=False))
    assert "The GPU was not used" in gpu.ad_yolo(*replay).stdout
    assert "build" not in gpu.calls()
    assert "on tensorrt" in gpu.ad_yolo(*replay, "--check-data", "suited").stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_int8_weights_make_an_engine_that_is_judged_by_map(gpu, int8_weights, version):
    assert "(int8): mAP50 on the source's" in gpu.ad_yolo("export", "--weights", int8_weights, version=version).stdout


def test_a_wrong_int8_engine_is_refused(gpu, int8_weights):
    assert "mAP50" in refusal(gpu.ad_yolo("export", "--weights", int8_weights, check=False, fault="boxes off"))


def test_an_exported_engine_runs_as_weights_and_is_logged_as_unverified(ros, gpu, cpu_boxes):
    gpu.ad_yolo("export", "--weights", "baseline", "--out", "mine.engine")
    assert "exists" in refusal(gpu.ad_yolo("export", "--weights", "baseline", "--out", "mine.engine", check=False))
    assert "unverified" in gpu.ad_yolo("replay", CHECK_FRAMES, "--weights", "mine.engine", "--out", "run").stdout
    assert boxes(gpu.folder / "run") == pytest.approx(cpu_boxes, abs=0.5)
    replay = "replay", CHECK_FRAMES, "--weights", "mine.engine"
    assert "another GPU or TensorRT version" in refusal(gpu.ad_yolo(*replay, check=False, version=VERSIONS[1]))
    assert "runtime is set to onnxruntime" in refusal(gpu.ad_yolo(*replay, "--runtime", "onnxruntime", check=False))
    driving = gpu.ad_yolo("run", "source:=/cam/image", "drive:=true", "weights:=mine.engine", check=False)
    assert "drive_on_sim_weights" in refusal(driving)


def foreign_plan(gpu, graph, **facts):
    plan = f"tensorrt._plan_of(Path({str(graph)!r}).read_bytes(), **{facts})"
    gpu.python(f"import tensorrt; from pathlib import Path; Path('plain.engine').write_bytes({plan})")
    return (gpu.folder / "plain.engine").read_bytes()


def test_a_plain_engine_needs_class_names(gpu, cpu_boxes):
    foreign_plan(gpu, BASELINE)
    replay = "replay", CHECK_FRAMES, "--weights", "plain.engine"
    assert "class_names:=" in refusal(gpu.ad_yolo(*replay, check=False))
    assert "no known layout for 2 classes" in refusal(gpu.ad_yolo(*replay, "class_names:=car,truck", check=False))
    gpu.ad_yolo(*replay, "class_names:=[Car, truck, bus, person]", "--out", "run")
    assert boxes(gpu.folder / "run") == pytest.approx(cpu_boxes, abs=0.01)
    assert summary(gpu.folder / "run")["models"][0]["precision"] == "unknown"
    foreign_plan(gpu, BASELINE, format="CHW4")
    assert "plain row order" in refusal(gpu.ad_yolo(*replay, "class_names:=car,truck,person", check=False))


@pytest.mark.parametrize(("form", "size"), [("fp16", 320), ("dynamic", 352), ("embedded nms", 320)])
def test_an_ultralytics_engine_gives_its_onnx_files_boxes(gpu, exports, form, size):
    plan = foreign_plan(gpu, exports[form], profiles=[[[1, 3, 32, 32], [1, 3, 640, 640], [4, 3, 1280, 1280]]])
    stated = {entry.key: entry.value for entry in onnx.load(exports[form]).metadata_props}
    header = {key: ast.literal_eval(stated[key]) for key in ("names", "imgsz", "args", "end2end")}
    write_engine(gpu.folder / "theirs.engine", header, plan)
    info = gpu.python(
        f"""{LOAD}
square = cv2.copyMakeBorder(image, 0, 160, 0, 0, cv2.BORDER_CONSTANT)
engine = Detector("theirs.engine", parse({{}}))
source = Detector({str(exports[form])!r}, parse({{"runtime": "onnxruntime", "threads": 1}}))
assert engine.detect(square) == source.detect(square) != ()
print(engine.model.size, engine.info)
"""
    )
    device = "Double, without a CUDA graph" if form == "embedded nms" else "Double"
    assert info == f"({size}, {size}) theirs.engine on tensorrt in {'fp16' if form == 'fp16' else 'fp32'} ({device})\n"


def test_what_only_looks_like_a_header_is_part_of_the_plan():
    for content in (b"", b"ftrt" + bytes(99), b"\2\0\0\0[]rest", b"\2\0\0\0\xff\xferest"):
        assert split_engine(content) == ({}, content)
    text = json.dumps({"names": {"0": "car"}}).encode()
    assert split_engine(len(text).to_bytes(4, "little") + text + b"plan") == ({"names": {"0": "car"}}, b"plan")


def test_doctor_reports_the_gpu_and_an_airsim_that_is_named(gpu, simulator):
    lines = [" ".join(line.split()) for line in gpu.ad_yolo("doctor", "--source", simulator.url).stdout.splitlines()]
    assert {"ok tensorrt 10.3.0", "ok runtime:=auto takes tensorrt"} <= set(lines)
    assert "ok GPU Double, compute capability 8.7, driver for CUDA 12.6" in lines
    assert lines[-1].startswith("ok AirSim the built-in simulator")
    done = gpu.ad_yolo("doctor", "--runtime", "tensorrt", check=False, fault="no device")
    assert "tensorrt was asked for" in refusal(done)
    assert "a driver as new as" in done.stdout
