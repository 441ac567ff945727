"""The two papers' ways of teaching a detector the patch class, on a few fixed patches."""

from __future__ import annotations

from functools import partial

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.core.boxes import PATCH_CLASS
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.models.base import DetectorModel
from ad_yolo_ros.training import patching
from ad_yolo_ros.training.methods.base import FROM_SCRATCH_RATE, FURTHER_RATE, TrainingMethod
from ad_yolo_ros.training.schedule import Schedule
from ad_yolo_ros.training.trainer import reference_model


class AdYolo(TrainingMethod):
    """Ji et al., 2021: one stage, in which half of the pictures bear a patch anywhere."""

    needs_target = takes_patches = True

    @classmethod
    def check(cls, recipe: Recipe) -> None:
        if not (recipe.weights or recipe.patches):
            raise UserError(f"method '{recipe.method}' needs --weights, to optimise patches against")

    def prepare_model(self) -> DetectorModel:
        training = self.training
        self.batch = training.batches(0.5, partial(patching.anywhere, patches=training.patches(self.recipe.weights)))
        training.start.add_classes([PATCH_CLASS])
        return training.start

    def schedule(self) -> Schedule:
        return Schedule(2 * FURTHER_RATE if self.recipe.weights else FROM_SCRATCH_RATE)


class AdYoloPlus(TrainingMethod):
    """Section 3.2.3 of its paper: a reference model without the patch class, then 80/20 batches with it."""

    needs_target = takes_patches = True

    def prepare_model(self) -> DetectorModel:
        model, weights = reference_model(self.training)
        put = partial(patching.on_targets, patches=self.training.patches(weights), target=self.recipe.target)
        self.batch = self.training.batches(0.2, put)
        model.add_classes([PATCH_CLASS])
        return model

    def schedule(self) -> Schedule:
        return Schedule(1e-2, decay=4e-4, momentum=0.937)
