"""What attacks on the detector's own loss share. They go through the letterbox, any input filter and the network."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.attacks.base import Attack, AttackInput
from ad_yolo_ros.attacks.patch.overlay import letterboxed
from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.example import name_map
from ad_yolo_ros.defences.base import Surrogate, defence_of
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.preprocess import Letterbox
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.checkpoint import frozen_model
from ad_yolo_ros.models.losses import Labels, Losses
from ad_yolo_ros.models.tensors import as_pixels, pixels_of


def by_image(chosen: Tensor, one: Tensor, other: Tensor) -> Tensor:
    return torch.where(chosen[:, None, None, None], one, other)


def gradient(value: Tensor, of: Tensor) -> Tensor:
    """The weights get none. It is zero where the value does not depend on the pixels, as with no objects."""
    found = torch.autograd.grad(value.sum(), of, allow_unused=True)[0] if value.requires_grad else None
    return torch.zeros_like(of) if found is None else found.nan_to_num()


@dataclass(frozen=True)
class Scene:
    """A batch of clean images with their labels, and the detector's loss for any pixels in their place."""

    clean: Tensor
    labels: Sequence[Labels]
    judge: Callable[[Tensor], Losses]

    @classmethod
    def of_inputs(cls, clean: Tensor, labels: Sequence[Labels], model: DetectorModel) -> Scene:
        """For images that are of the network's input size already."""
        return cls(clean, labels, lambda pixels: model.loss(pixels / 255, labels))

    @classmethod
    def of_frame(
        cls,
        image: Image,
        objects: Sequence[Detection],
        model: DetectorModel,
        letterbox: Letterbox,
        surrogate: Surrogate | None = None,
    ) -> Scene:
        (top, _, left, _), (rows, columns) = letterbox.borders, letterbox.scaled
        picture, clean = np.s_[:, :, top : top + rows, left : left + columns], pixels_of([image])
        inside = (Detection(letterbox.to_input(each.box), each.label) for each in objects)
        labels = [Labels.of(inside, model.names, clean.device)]

        def judge(pixels: Tensor) -> Losses:
            seen = letterboxed(pixels[0] / 255, letterbox)
            if surrogate:
                unfiltered, seen = seen[picture], seen.clone()
                seen[picture] = surrogate(unfiltered)[0]
            return model.loss(seen, labels)

        return cls(clean, labels, judge)

    def no_change(self) -> Tensor:
        """With one channel for grey images, so that they stay grey."""
        grey = bool((self.clean == self.clean[:, :1]).all())
        return torch.zeros_like(self.clean[:, : 1 if grey else 3])

    def within(self, change: Tensor, budget: float) -> Tensor:
        clean = self.clean[:, : change.shape[1]]
        return (clean + change.clamp(-budget, budget)).clamp(0, 255) - clean


class WhiteBox(Attack):
    """On a copy of its own of the weights, in eval mode."""

    iterates = True

    def __init__(self, settings: AttackSettings) -> None:
        super().__init__(settings)
        self._file = read_model(settings.weights, settings)
        self.model, self._surrogate = frozen_model(self._file), defence_of(settings).surrogate()
        if settings.threads:
            torch.set_num_threads(settings.threads)

    @abstractmethod
    def change(self, scene: Scene, objects: Sequence[Detection], rng: Generator) -> Tensor:
        """The attacked pixels. `objects` are those of the model's classes, in the frame's pixels."""

    def __call__(self, given: AttackInput) -> Image:
        names = name_map((each.label for each in given.objects), self.model.names)
        objects = [Detection(o.box, names[o.label]) for o in given.objects if names[o.label] in self.model.names]
        letterbox = self._file.letterbox(given.image.shape)
        scene = Scene.of_frame(given.image, objects, self.model, letterbox, self._surrogate)
        with torch.random.fork_rng([]):  # Faster R-CNN samples its regions
            torch.manual_seed(int(given.rng.integers(2**31)))
            pixels = self.change(scene, objects, given.rng)
            self.loss = scene.judge(pixels).loss.item()
        return as_pixels(pixels[0] / 255)
