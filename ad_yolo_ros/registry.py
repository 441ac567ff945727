"""Names to classes. A name is a built-in, an entry point of an installed package, or `package.module:Class`."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.extras import training_extra

TRUSTED = "AD_YOLO_PLUGINS"
"""The variable that lists the classes that the user has named. A run's other processes inherit it."""


def is_import_path(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", name) is not None


def trust(name: str) -> None:
    """For a name from the command line, a launch argument or Python, and never for one from a file or a service."""
    if is_import_path(name) and name not in (known := os.environ.get(TRUSTED, "").split()):
        os.environ[TRUSTED] = " ".join([*known, name])


def name_of(given: object) -> str:
    """A class is named by its import path. Other names are in any letter case."""
    name = f"{given.__module__}:{given.__qualname__}" if isinstance(given, type) else str(given).strip()
    return name if ":" in name else name.lower()


def _imported(path: str) -> Any:
    module, _, attribute = path.partition(":")
    with training_extra():
        return getattr(importlib.import_module(module), attribute)


@dataclass(frozen=True)
class Registry:
    """`base` and the values of `built_in` are import paths within this package."""

    kind: str
    base: str
    built_in: Mapping[str, str]

    def names(self) -> list[str]:
        return [*self.built_in, *(name for name in self._installed() if name not in self.built_in)]

    def path(self, name: str) -> str:
        """Imports nothing. Raises `ValueError` for a name that may not be loaded."""
        if name in self.built_in:
            return f"ad_yolo_ros.{self.built_in[name]}"
        if is_import_path(name):
            if name in os.environ.get(TRUSTED, "").split():
                return name
            raise ValueError("a file or a service may not name code to run; give it as an argument, or install it")
        if path := self._installed().get(name):
            return path
        raise ValueError(f"choose {', '.join(self.names())}, or package.module:Class")

    def load(self, name: str) -> Any:
        try:
            path = self.path(name)
        except ValueError as error:
            raise UserError(f"unknown {self.kind} '{name}'; {error}") from None
        with self.blaming(name):
            found, base = _imported(path), _imported(f"ad_yolo_ros.{self.base}")
            if not (isinstance(found, type) and issubclass(found, base)):
                raise TypeError(f"it is no subclass of ad_yolo_ros.{base.__name__}")
        return found

    @contextlib.contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Whatever a plug-in raises within becomes one line that names it."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if name in self.built_in:
                raise
            raise UserError(f"{self.kind} '{name}' failed: {type(error).__name__}: {one_line(error)}") from error

    def _installed(self) -> dict[str, str]:
        return {each.name.lower(): each.value for each in metadata.entry_points(group=f"ad_yolo_ros.{self.kind}s")}


ATTACKS = Registry(
    "attack",
    "attacks.base:Attack",
    {
        "patch-pgd": "attacks.patch.pgd:PatchPgd",
        **dict.fromkeys(("pgd", "cls", "loc", "mtd", "cwa", "hide"), "attacks.pixel.pgd:Pgd"),
        "dag": "attacks.pixel.dag:Dag",
        "aip": "attacks.pixel.aip:Aip",
        "random": "attacks.corruptions:RandomSigns",
        "blur": "attacks.corruptions:Blur",
        "salt-pepper": "attacks.corruptions:SaltAndPepper",
        "gaussian": "attacks.corruptions:GaussianNoise",
    },
)
DEFENCES = Registry(
    "defence",
    "defences.base:Defence",
    {
        "none": "defences.base:NoDefence",
        "lgs": "defences.lgs:Lgs",
        "jedi": "defences.jedi:Jedi",
        "patchzero": "defences.patchzero:PatchZero",
        "double-mask": "defences.double_mask.defence:DoubleMask",
    },
)
LAYOUTS = Registry(
    "layout",
    "detect.layouts:Layout",
    {
        "yolov8": "detect.layouts:YoloV8",
        "yolov8-corners": "detect.layouts:YoloV8Corners",
        "yolov5": "detect.layouts:YoloV5",
        "yolox": "detect.layouts:YoloX",
        "yolox-decoded": "detect.layouts:YoloXDecoded",
        "yolo-nas": "detect.layouts:YoloNas",
        "yolo-nas-batch": "detect.layouts:YoloNasBatch",
        "yolo-nas-flat": "detect.layouts:YoloNasFlat",
        "end2end": "detect.layouts:EndToEnd",
        "yolov7-end2end": "detect.layouts:YoloV7EndToEnd",
        "rtdetr": "detect.layouts:RtDetr",
        "rtdetr-end2end": "detect.layouts:RtDetrEndToEnd",
        "rtdetr-logits": "detect.layouts:RtDetrLogits",
        "detr": "detect.layouts:Detr",
        "deformable-detr": "detect.layouts:DeformableDetr",
    },
)
MODELS = Registry(
    "model",
    "models.base:DetectorModel",
    {
        "yolo": "models.ultralytics:Yolo",
        "rtdetr": "models.ultralytics:UltralyticsRtDetr",
        "timm": "models.timm:TimmYolo",
        **dict.fromkeys(("ssd", "ssdlite"), "models.torchvision:Ssd"),
        **dict.fromkeys(("faster-rcnn", "faster-rcnn-mobile"), "models.torchvision:FasterRcnn"),
        "huggingface": "models.huggingface:HuggingFace",
        "onnx": "models.onnx_import:OnnxModel",
    },
)
METHODS = Registry(
    "method",
    "training.methods.base:TrainingMethod",
    {
        "standard": "training.methods.base:TrainingMethod",
        **dict.fromkeys(("cls", "loc", "mtd", "cwat"), "training.methods.adversarial:Adversarial"),
        "ad-yolo": "training.methods.ad_yolo:AdYolo",
        "ad-yolo-plus": "training.methods.ad_yolo:AdYoloPlus",
        "patch-pool": "training.methods.patch_pool:PatchPoolMethod",
        "double-mask": "training.methods.double_mask:DoubleMaskMethod",
        "patchzero": "training.methods.patchzero:PatchZeroMethod",
    },
)
CONTROLLERS = Registry("controller", "track.base:Controller", {"follow": "track.controller:Follower"})
BY_SETTING = {"attack": ATTACKS, "defence": DEFENCES, "layout": LAYOUTS, "controller": CONTROLLERS}
