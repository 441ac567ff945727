"""The interface of a training method. The trainer has the loop; a method says what to train, on what, and how."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator
from torch import Tensor, nn

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.core.boxes import PATCH_CLASS
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.models.checkpoint import write_model
from ad_yolo_ros.models.device import best_device
from ad_yolo_ros.models.losses import Labels, Losses
from ad_yolo_ros.models.tensors import pixels_of
from ad_yolo_ros.training.augment import Crop
from ad_yolo_ros.training.distillation import Teacher
from ad_yolo_ros.training.schedule import Schedule
from ad_yolo_ros.training.session import Training

FROM_SCRATCH_RATE, FURTHER_RATE = 4e-3, 1e-3
Forward = Callable[..., Any]
"""The model, with its gradients averaged over all processes. A step may call it several times."""


class Step(NamedTuple):
    losses: Tensor
    """Each image's part of the step's loss, which is their sum."""
    pixels: Tensor | None = None
    output: Losses | None = None
    """What the detector was shown, from 0 to 255, and what it made of that. KGAT needs both."""
    penalty: Tensor | float = 0.0
    """A part that is of no one image."""


class TrainingMethod:
    """As it stands, ordinary training. `model` is what `prepare_model` returned, once training has begun."""

    needs_target: ClassVar[bool] = False
    takes_patches: ClassVar[bool] = False
    trains_detector: ClassVar[bool] = True
    budget = 0
    """The epsilon under which `--select-on` scores it too."""

    def __init__(self, training: Training) -> None:
        self.training, self.recipe = training, training.recipe
        self.model: Any = None
        self.teacher: Teacher | None = None
        self.batch: Callable[[Generator, int], list[Crop]] = training.batches()
        """From a generator and the step's number, to crops of one shape. It may run in another process."""

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        """May refuse the recipe, before anything is read or written."""

    def prepare_model(self) -> nn.Module:
        return self.training.start

    def schedule(self) -> Schedule:
        if self.recipe.preset:
            rate, momentum, decay = self.model.paper_sgd
            return Schedule(rate, decay, momentum)
        return Schedule(FURTHER_RATE if self.recipe.weights else FROM_SCRATCH_RATE)

    def rounds(self, steps: range) -> Iterator[range]:
        """These steps in parts. Between two parts it may change what `batch` draws on."""
        yield steps

    def training_step(self, forward: Forward, crops: list[Crop], step: int, rng: Generator) -> Step:
        return self.supervised(forward, crops, pixels_of([crop.image for crop in crops]))

    def finalize(self, model: Any) -> None:
        """Writes the result into the training's folder. Only the leading process calls it."""
        write_model(model, self.training.folder)

    def progress(self) -> dict[str, str]:
        """Shown beside the loss."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Tensors, numbers and text that a resumed run needs."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def labels(self, crops: Sequence[Crop]) -> list[Labels]:
        return [Labels.of(crop.objects, self.model.names, best_device(), crop.classes) for crop in crops]

    def supervised(self, forward: Forward, crops: Sequence[Crop], pixels: Tensor) -> Step:
        """The family's own loss on these pixels, with the crops' labels."""
        for layer in self.model.modules() if self.teacher else ():
            if isinstance(layer, nn.BatchNorm2d):
                layer.eval()  # statistics of other pictures would shift every class
        output: Losses = forward(pixels / 255, self.labels(crops))
        scale = len(crops) if self.model.sums_over_batch else 1
        if not self.teacher:
            return Step(output.shares * scale, pixels, output)
        taught = [[name not in crop.classes and not crop.patched for name in self.model.names] for crop in crops]
        clean = pixels_of([crop.image for crop in crops]) / 255
        penalty = self.teacher.loss(clean, output, clean.new_tensor(taught).bool()) * scale / len(crops)
        return Step(output.shares * scale, pixels, output, penalty)

    def keep_classes(self, model: DetectorModel) -> None:
        """Has this model teach those of its classes that some set has no labels for."""
        known = set(model.names) - {PATCH_CLASS}
        if self.recipe.weights and any(known - part.classes for part in self.training.dataset.parts):
            self.teacher = Teacher(model)
