"""The interface of a defence, and of the kind that only filters the picture."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

import cv2
import numpy as np

from ad_yolo_ros import registry
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.folders import sha256
from ad_yolo_ros.core.frames import Frame, Image
from ad_yolo_ros.core.records import Verification
from ad_yolo_ros.data.example import stretched

if TYPE_CHECKING:
    from torch import Tensor

    from ad_yolo_ros.defences.double_mask.adversary import Adversary

Surrogate = Callable[["Tensor"], "tuple[Tensor, Tensor]"]
"""A filter with gradients: from 1 × RGB × rows × columns to its output, and to how suspect each pixel looks."""


class Detect(Protocol):
    """The undefended detector. Do not draw on an image that it has seen: it may keep the answer."""

    def __call__(self, image: Image, threshold: float | None = None) -> tuple[Detection, ...]: ...

    def input_shape(self, image: Image) -> tuple[int, int]:
        """The rows and columns that this image has in the network's input."""


class Defence(ABC):
    """Goes around any detector. One instance sees one stream of frames, in order."""

    stateful: ClassVar[bool] = True
    """If it is, the clean pass shows every frame to an instance of its own."""

    def __init__(self, settings: DetectorSettings) -> None:
        self.settings = settings
        self.verification: Verification | None = None
        """Of the last frame, for a defence that verifies its target."""

    @abstractmethod
    def __call__(self, detect: Detect, frame: Frame) -> Sequence[Detection]:
        """It may call `detect` any number of times, on any pictures. Boxes are in the frame's pixels."""

    def surrogate(self) -> Surrogate | None:
        """How an attack takes gradients through it. With none, attacks aim at the detector alone."""
        return None

    def adversary(self) -> Adversary | None:
        """How a patch takes gradients through a verifier that stands beside the detector."""
        return None

    def next_prior(self) -> Box | None:
        """Where such a defence will look in the next frame."""
        return None

    def certify(self, image: Image, prior: Box, target: Box) -> bool:
        """Of a clean frame: whether no patch of `guard_ratio` could make it miss the target, given this prior."""
        return False

    @classmethod
    def weights_file(cls, settings: DetectorSettings) -> Path | None:
        """Its own network, which travels to a cluster's workers, and whose hash runs and patches record."""
        return Path(settings.defence_weights) if settings.defence_weights else None


class NoDefence(Defence):
    stateful = False

    def __call__(self, detect: Detect, frame: Frame) -> Sequence[Detection]:
        return detect(frame.image)


class Filter(Defence):
    """Changes the picture, at the size of the network's input."""

    stateful = False
    is_local: ClassVar[bool] = False
    """Whether a part of a picture is filtered as it would be within the whole."""

    @abstractmethod
    def filter(self, image: Image) -> Image: ...

    def stand_in(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """For the backward pass. By default the identity, to which nothing looks suspect."""
        return image, 0 * image[:, :1]

    def __call__(self, detect: Detect, frame: Frame) -> Sequence[Detection]:
        rows, columns = detect.input_shape(frame.image)
        filtered = self.filter(np.asarray(cv2.resize(frame.image, (columns, rows)), np.uint8))
        return stretched(detect(filtered), frame.size[0] / filtered.shape[1], frame.size[1] / filtered.shape[0])

    def surrogate(self) -> Surrogate:
        from ad_yolo_ros.defences.bpda import straight_through

        return partial(straight_through, self)


def defence_of(settings: DetectorSettings) -> Defence:
    kind = registry.DEFENCES.load(settings.defence)
    with registry.DEFENCES.blaming(settings.defence):
        defence: Defence = kind(DetectorSettings.of(settings))
    return defence


def defence_file(settings: DetectorSettings) -> Path | None:
    path: Path | None = registry.DEFENCES.load(settings.defence).weights_file(settings)
    return None if settings.defence == "none" else path


def defence_sha256(settings: DetectorSettings) -> str:
    """Empty for a defence that has no network."""
    return sha256(path.read_bytes()) if (path := defence_file(settings)) else ""
