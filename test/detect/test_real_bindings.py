"""As near to TensorRT as a machine without a GPU gets: NVIDIA's own bindings, and TensorRT-RTX's builder."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys

import pytest

from ad_yolo_ros.detect.export.engine_graph import engine_graph, source_predictor
from ad_yolo_ros.detect.model_file import read_model
from support.gpu import VERSIONS
from support.tools import ROOT, need

# The libraries behind the bindings are not on PyPI. With these names defined, the bindings load without them.
ENTRY_POINTS = (
    "createInferBuilder_INTERNAL", "createInferRefitter_INTERNAL", "createInferRuntime_INTERNAL",
    "createNvOnnxParserRefitter_INTERNAL", "createNvOnnxParser_INTERNAL", "getBuilderPluginRegistry",
    "getNvOnnxParserVersion", "getPluginRegistry", "initLibNvInferPlugins",
)  # fmt: skip
SURFACE = """
import enum, importlib, inspect, json
def walk(owner, path):
    for name, thing in vars(owner).items():
        if name.startswith("_") or inspect.ismodule(thing) or name in ("Misuse", "SimpleNamespace"):
            continue
        if isinstance(thing, enum.EnumMeta):
            for member in thing:
                yield f"{path}{name}.{member.name}", int(member) if isinstance(member, int) else None
        elif inspect.isclass(thing):
            yield from walk(thing, f"{path}{name}.")
        elif callable(thing):
            yield path + name, [each for each in inspect.signature(thing).parameters if each != "self"]
        else:
            yield path + name, thing if isinstance(thing, int) else None
print(json.dumps(dict(walk(importlib.import_module("%s"), ""))))
"""
LOOK_UP = """
import importlib, inspect, json, operator, sys
module, found = importlib.import_module(sys.argv[1]), {}
for path, wanted in json.loads(sys.argv[2]).items():
    try:
        thing = operator.attrgetter(path)(module)
    except AttributeError:
        continue
    python = inspect.isfunction(thing) and f"{thing.__name__}{inspect.signature(thing)}"
    found[path] = int(thing) if isinstance(wanted, int) else python or thing.__doc__
print(json.dumps(found))
"""


@pytest.fixture(autouse=True)
def _on_x86_linux():
    need((sys.platform, platform.machine()) == ("linux", "x86_64"), "NVIDIA's wheels for Linux on x86-64")


def fetched(folder, *requirements):
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--target", folder]
    subprocess.run([*command, *requirements], check=True, capture_output=True)
    return str(folder)


def python(code, *arguments, options=(), **environment):
    done = subprocess.run(
        [sys.executable, *options, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_the_double_is_part_of(real, double, absent=(), **environment):
    """`double` maps each name to its value, or its parameters in order."""
    asked = json.dumps(double | dict.fromkeys(absent))
    found = json.loads(python(LOOK_UP, real, asked, options=["-S"], **environment))
    assert found.keys() == double.keys()
    for path, wanted in double.items():
        if isinstance(wanted, int):
            assert found[path] == wanted, path
        elif isinstance(wanted, list):
            overloads = re.findall(rf"^(?:\d\. )?{path.rpartition('.')[2]}\((.*)\)", found[path], re.MULTILINE)
            assert any(_takes(text, wanted) for text in overloads), (path, overloads)


def _takes(signature, wanted):
    """Both `name: type = default` and C's `type name`. Further parameters must have defaults."""
    parameters = [each for each in signature.split(", ") if each and not each.startswith("self")]
    names = [re.split("[:=]", each)[0].split()[-1] for each in parameters]
    return names[: len(wanted)] == wanted and all("=" in each for each in parameters[len(wanted) :])


@pytest.mark.parametrize(("version", "cuda"), [(VERSIONS[0], "cu12"), (VERSIONS[1], "cu13")])
def test_the_tensorrt_double_has_nothing_that_nvidias_bindings_lack(gpu, tmp_path, version, cuda):
    need(shutil.which("cc"), "a C compiler")
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in ENTRY_POINTS)
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        library = tmp_path / f"lib{name}.so.{version[:2]}"
        subprocess.run(["cc", "-shared", "-x", "c", "-", "-o", library], input=source, text=True, check=True)
    double = json.loads(gpu.python(SURFACE % "tensorrt", version=version))
    assert len(double) > 35
    assert_the_double_is_part_of(
        "tensorrt_bindings",
        double,
        absent=() if version.startswith("10") else ("BuilderFlag.FP16", "BuilderFlag.INT8"),
        PYTHONPATH=fetched(tmp_path / "real", "--no-deps", f"tensorrt-{cuda}-bindings=={version}"),
        LD_LIBRARY_PATH=str(tmp_path),
    )


@pytest.mark.parametrize("requirement", ["cuda-python==12.6.2.post1", "cuda-bindings>=13"])
def test_the_cuda_double_has_nothing_that_cuda_python_lacks(gpu, tmp_path, requirement):
    double = json.loads(gpu.python(SURFACE % "cuda.bindings.runtime"))
    assert len(double) > 25
    fields = {f"cudaDeviceProp.{name}": None for name in ("name", "major", "minor", "multiProcessorCount")}
    assert_the_double_is_part_of(
        "cuda.bindings.runtime", double | fields, PYTHONPATH=fetched(tmp_path / "real", requirement)
    )


def test_tensorrt_rtx_builds_our_graphs_through_our_own_calls(tmp_path, exports, coco_model, int8_weights):
    """It shares TensorRT's parser and API, and needs a GPU only to run an engine."""
    cases = [("baseline", "fp32"), ("baseline", "fp16"), (str(int8_weights), "int8"), (coco_model, "fp16")]
    cases += [(exports[form], "fp16") for form in ("dynamic", "yolo11", "end to end")]
    for index, (weights, precision) in enumerate(cases):
        (tmp_path / f"{index}.onnx").write_bytes(engine_graph(source_predictor(read_model(weights)), precision)[0])
    code = """
import sys, tensorrt_rtx
sys.modules["tensorrt"] = tensorrt_rtx
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.export.tensorrt_build import build_plan
for file in sys.argv[1:]:
    try:
        print(len(build_plan(open(file, "rb").read())))
    except UserError as error:
        print(error)
"""
    files = [*(tmp_path / f"{index}.onnx" for index in range(len(cases))), ROOT / "README.md"]
    real = fetched(
        tmp_path / "real", "--no-deps", *(f"tensorrt-rtx-cu13{part}==1.7.1.116" for part in ("", "-libs", "-bindings"))
    )
    *sizes, refusal = python(code, *files, PYTHONPATH=real).splitlines()
    assert [size.isdigit() and int(size) > 1_000_000 for size in sizes] == [True] * len(cases), sizes
    assert refusal.startswith("TensorRT cannot read the graph")
