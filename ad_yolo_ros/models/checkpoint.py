"""Models made new, read from weights of any kind, and written as `.pt`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from ad_yolo_ros import registry
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.folders import atomically, sha256
from ad_yolo_ros.detect.model_file import ModelFile, checkpoint_of
from ad_yolo_ros.detect.weights import ULTRALYTICS_NAME, pickle_start
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.device import best_device

MARK, FORMAT = "ad_yolo_ros.model", 2
EARLIER_MARKS = "ad_yolo_ros.torchvision", "ad_yolo_ros.timm"
"""In format 1, the key of a model's name, or of its backbone's."""
FROM_WEIGHTS = {"timm": "--backbone NAME", "huggingface": "--weights hf:ORG/NAME", "onnx": "--weights FILE.onnx"}


def new_model(name: str, names: Sequence[str]) -> DetectorModel:
    """Untrained. `name` is the registry's, or one of Ultralytics'."""
    if name in FROM_WEIGHTS:
        raise UserError(f"a {name} model starts from weights; use {FROM_WEIGHTS[name]} in place of --model")
    if ULTRALYTICS_NAME.fullmatch(name):
        return _built({"name": "rtdetr" if name.startswith("rtdetr") else "yolo", "variant": name}, names)
    return _built({"name": name}, names)


def load_model(file: ModelFile) -> DetectorModel:
    """From the checkpoint that the file came from, if that lies beside it, and else from its graph."""
    if file.is_engine:
        raise UserError(f"gradients cannot be taken through the engine '{file.weights}'; pass its ONNX or .pt source")
    if checkpoint := checkpoint_of(file):
        model = read_checkpoint(checkpoint)
        model.input_size = file.size
        return model
    from ad_yolo_ros.models.onnx_import import OnnxModel

    try:
        return OnnxModel.of_file(file)
    except (RuntimeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"gradients cannot be taken through '{file.weights}' ({one_line(error, 120)}); pass the .pt file"
        ) from None


def frozen_model(file: ModelFile) -> DetectorModel:
    """In FP32: half precision is slow on a CPU, and small gradients vanish in it."""
    return load_model(file).frozen().to(best_device())


def read_checkpoint(path: Path) -> DetectorModel:
    is_ours = any(mark.encode() in pickle_start(path) for mark in (MARK, *EARLIER_MARKS))
    try:
        if not is_ours:
            from ad_yolo_ros.models.ultralytics import from_ultralytics

            return from_ultralytics(path).float().eval()
        saved = _migrated(torch.load(path, map_location="cpu", weights_only=True))
        if saved["format"] > FORMAT:
            raise UserError(f"weights '{path}' are from a newer ad_yolo_ros; upgrade to read them")
        model = _built(saved[MARK], saved["names"])
        model.network.load_state_dict(saved["state"])
        model.input_size, model.notes = (saved["input_size"][0], saved["input_size"][1]), dict(saved["notes"])
    except UserError:
        raise
    except Exception as error:  # a foreign pickle can raise anything
        kind = "a sound checkpoint" if is_ours else "an Ultralytics checkpoint"
        raise UserError(f"weights '{path}' are not {kind}: {one_line(error, 160)}") from None
    return model.eval()


def write_checkpoint(model: DetectorModel, path: Path, half: bool = True) -> None:
    """A config and tensors. Only one of Ultralytics' own models is in their format, so that their tools read it."""
    if model.config["name"] in ("yolo", "rtdetr") and "variant" in model.config:
        from ad_yolo_ros.models.ultralytics import as_ultralytics

        content = as_ultralytics(model)
    else:
        state = {  # a variance keeps its digits, since a small one would round to nothing
            name: value.half()
            if half and model.stores_half and value.is_floating_point() and "running_var" not in name
            else value
            for name, value in model.network.state_dict().items()
        }
        content = {MARK: model.config, "format": FORMAT, "names": model.names, "input_size": list(model.input_size)}
        content |= {"notes": model.notes, "state": state}
    with atomically(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def write_model(model: DetectorModel, folder: Path) -> None:
    """`model.pt`, and from its rounded weights `model.onnx`."""
    write_checkpoint(model, path := folder / "model.pt")
    read_checkpoint(path).export(folder / "model.onnx", sha256(path.read_bytes()))


def _built(config: Mapping[str, Any], names: Sequence[str]) -> DetectorModel:
    kind = registry.MODELS.load(config["name"])
    with registry.MODELS.blaming(config["name"]):
        model: DetectorModel = kind(config, names)
    return model


def _migrated(saved: dict[str, Any]) -> dict[str, Any]:
    if MARK in saved:
        return saved
    vision, backbone = (saved.get(mark) for mark in EARLIER_MARKS)
    notes = dict(saved["args"])
    return saved | {
        MARK: {"name": vision} if vision else {"name": "timm", "backbone": backbone},
        "input_size": notes.pop("imgsz"),
        "notes": notes,
        "state": {name.removeprefix("model." if vision else ""): value for name, value in saved["state"].items()},
    }
