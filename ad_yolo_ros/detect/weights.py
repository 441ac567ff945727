"""From what a user typed as `weights` to a file that can be run or trained."""

from __future__ import annotations

import re
import shlex
import zipfile
from pathlib import Path

from ad_yolo_ros.core.children import run_helper
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import cache_folder, sha256, shipped

ULTRALYTICS_NAME = re.compile(r"(yolo(v8|v10|11|12|26)[nsmblx]|yolov9[tsmce]|yolov5[nsmlx]6?u|rtdetr-[lx])(\.pt)?")
CLASSIC_NAME = re.compile(r"yolov5[nsmlx]6?(\.pt)?")
HUB = "hf:"


def shipped_models() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(shipped("models").glob("*/model.onnx"))}


def weights_file(weights: str) -> Path:
    """The `.onnx`, `.pt` or `.engine` file. Only `hf:`, and an Ultralytics name that is no file here, download."""
    if is_hugging_face(weights):
        return _imported(weights)
    models = shipped_models()
    path = models.get(weights, Path(weights).expanduser())
    if (path / "model.onnx").is_file():  # a training's folder
        path /= "model.onnx"
    if not path.is_file():
        if CLASSIC_NAME.fullmatch(weights):
            raise _classic(path.with_suffix(".pt"))
        if not ULTRALYTICS_NAME.fullmatch(weights):
            raise UserError(f"weights '{weights}' are not a file, nor a shipped model ({', '.join(models)})")
        path = cache_folder("downloads") / path.with_suffix(".pt").name
        if not path.is_file():
            _helper("download", path)
    if path.suffix.lower() not in (".onnx", ".pt", ".engine"):
        raise UserError(f"weights '{weights}' are not a .onnx, .pt or .engine file")
    if path.suffix.lower() == ".pt":
        _check_checkpoint(path)
    return path.absolute()


def is_hugging_face(weights: str) -> bool:
    return weights.lower().startswith(HUB) or Path(weights, "config.json").expanduser().is_file()


def hub_source(weights: str) -> str:
    """What `transformers` is asked for."""
    return weights[len(HUB) :] if weights.lower().startswith(HUB) else str(Path(weights).expanduser().absolute())


def _imported(weights: str) -> Path:
    """As a checkpoint of ours, in the cache: a hub's model once, and a folder's whenever its files have changed."""
    source = hub_source(weights)
    files = sorted(each for each in Path(source).glob("*") if each.suffix in (".json", ".safetensors"))
    key = repr([source, *((each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in files)])
    path = cache_folder("huggingface") / f"{sha256(key.encode())}.pt"
    if not path.is_file():
        _helper("import", source, path)
    return path


def onnx_file(path: Path) -> Path:
    """A `.pt` is exported once, in a process of its own, so that torch never sits in a node."""
    if path.suffix.lower() == ".onnx":
        return path
    exported = cache_folder("exports") / f"{sha256(path.read_bytes())}-2.onnx"
    if not exported.is_file():
        _helper("export", path, exported)
    return exported


def _helper(*arguments: object) -> None:
    status, cause = run_helper("ad_yolo_ros.detect.from_torch", *arguments)
    if status:
        raise UserError(cause)


def _check_checkpoint(path: Path) -> None:
    if re.search(rb"(?<!\.)models\.(yolo|common)\b", pickle_start(path)):
        raise _classic(path)


def pickle_start(path: Path) -> bytes:
    """A checkpoint's first bytes. It is not loaded, so this works with no torch installed."""
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.endswith("data.pkl"))
            with archive.open(name) as pickled:
                return pickled.read(1 << 16)
    except (zipfile.BadZipFile, StopIteration):
        raise UserError(
            f"weights '{path}' are not a PyTorch checkpoint: the file is empty, cut off or of another kind"
        ) from None


def _classic(path: Path) -> UserError:
    return UserError(
        f"weights '{path}' are from the classic yolov5 repository; in a clone of it, run "
        f"`python export.py --weights {shlex.quote(str(path.absolute()))} --include onnx` and pass the .onnx file"
    )
