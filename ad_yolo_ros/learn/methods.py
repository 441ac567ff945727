"""The training methods. docs/hardening.md compares them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from numpy.random import Generator

from ad_yolo_ros.core.boxes import PATCH_CLASS, Box
from ad_yolo_ros.learn import augment, patched
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.fit import Lesson
from ad_yolo_ros.learn.network import Network, with_classes
from ad_yolo_ros.learn.pool import PatchPool
from ad_yolo_ros.learn.training import Training

FROM_SCRATCH_RATE, FURTHER_RATE, CAREFUL_RATE, PAPER_TOP_RATE = 4e-3, 1e-3, 1e-4, 1e-2
LOOK_ALIKE_CHANCE = 0.5


def standard(training: Training) -> Network:
    rate = FURTHER_RATE if training.recipe.weights else FROM_SCRATCH_RATE
    return training.stage("model", training.start, Lesson(training.batches(), training.recipe.steps, rate))


def ad_yolo(training: Training) -> Network:
    """Ji et al., 2021: one stage with the patch class, in which half of the pictures bear a patch anywhere."""
    recipe = training.recipe
    batches = training.batches(0.5, partial(patched.anywhere, patches=training.patches(recipe.weights)))
    lesson = Lesson(batches, recipe.steps, 2 * FURTHER_RATE if recipe.weights else FROM_SCRATCH_RATE)
    return training.stage("model", with_classes(training.start, [PATCH_CLASS]), lesson)


def ad_yolo_plus(training: Training) -> Network:
    """Section 3.2.3 of the paper: a reference model without the patch class, then 80/20 batches with it."""
    recipe, (reference, weights) = training.recipe, _reference(training)
    batches = training.batches(
        0.2, partial(patched.on_targets, patches=training.patches(weights), target=recipe.target)
    )
    lesson = Lesson(batches, recipe.steps, PAPER_TOP_RATE, as_the_paper=True)
    return training.stage("model", with_classes(reference, [PATCH_CLASS]), lesson)


def patch_pool(training: Training) -> Network:
    """Ours: rounds of patches that are optimised against the network as it is, in a pool that keeps them all."""
    recipe, (reference, _) = training.recipe, _reference(training)
    pool = PatchPool(training.given, training.scenes(), recipe.target, recipe.attack_steps, recipe.seed, training.team)

    def put(rng: Generator, crop: Crop) -> list[Box]:
        return patched.from_pool(rng, crop, pool, recipe.target)

    def disturb(rng: Generator, crop: Crop) -> None:
        augment.erase(rng, crop, noisy=False)  # a square of noise is a patch
        if rng.random() < LOOK_ALIKE_CHANCE:
            patched.add_look_alike(rng, crop)

    known = set(reference.names.values()) - {PATCH_CLASS}
    at_risk = any(known - part.classes for part in training.corpus.parts)
    lesson = Lesson(
        training.batches(0.7, put, disturb, full_every=5, pick=pool.pick), recipe.steps,
        CAREFUL_RATE if at_risk else 2 * FURTHER_RATE, pool=pool, teacher=reference if at_risk else None,
    )  # fmt: skip
    return training.stage("model", with_classes(reference, [PATCH_CLASS]), lesson)


def _reference(training: Training) -> tuple[Network, str]:
    """Given weights are the reference."""
    if training.recipe.weights:
        return training.start, training.recipe.weights
    lesson = Lesson(training.batches(), training.recipe.steps, FROM_SCRATCH_RATE)
    return training.stage("reference", training.start, lesson), str(training.folder / "reference.pt")


METHODS: dict[str, Callable[[Training], Network]] = {
    "standard": standard,
    "ad-yolo": ad_yolo,
    "ad-yolo-plus": ad_yolo_plus,
    "patch-pool": patch_pool,
}
