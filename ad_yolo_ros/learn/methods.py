"""The training methods. docs/hardening.md and docs/thermal.md compare them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from numpy.random import Generator

from ad_yolo_ros.core.boxes import PATCH_CLASS, Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.learn import augment, patched
from ad_yolo_ros.learn.augment import Crop
from ad_yolo_ros.learn.fit import Lesson, Sgd
from ad_yolo_ros.learn.losses import Adversary, Guide, judged_loss, ultralytics_loss
from ad_yolo_ros.learn.network import Network, is_yolo, with_classes
from ad_yolo_ros.learn.pool import PatchPool
from ad_yolo_ros.learn.training import Training
from ad_yolo_ros.learn.vision import Ssd

FROM_SCRATCH_RATE, FURTHER_RATE, CAREFUL_RATE, PAPER_TOP_RATE = 4e-3, 1e-3, 1e-4, 1e-2
LOOK_ALIKE_CHANCE = 0.5
OWN_PGD_STEPS, PAPER_PGD_STEPS, RAMP_SHARE, CLEAN_SHARE = 2, 10, 0.25, 0.25


def standard(training: Training) -> Network:
    rate = FURTHER_RATE if training.recipe.weights else FROM_SCRATCH_RATE
    loss = ultralytics_loss if is_yolo(training.start) else judged_loss
    lesson = Lesson(training.batches(), training.steps, rate, loss, selection=training.selection(0))
    return training.stage("model", training.start, _by_preset(training, lesson))


def adversarial(training: Training, attack: str) -> Network:
    """On images that PGD has attacked; with KGAT, weighted by how well the predictions keep the classes' order."""
    recipe, own = training.recipe, not training.recipe.preset
    if any(set(training.corpus.names) - part.classes for part in training.corpus.parts):
        raise UserError(f"method '{recipe.method}' needs labels for all the classes of the weights, in every set")
    steps = recipe.attack_steps or (OWN_PGD_STEPS if own else PAPER_PGD_STEPS)
    adversary = Adversary(attack, recipe.budget, steps, RAMP_SHARE * training.steps * own, CLEAN_SHARE * own)
    guide = Guide(training.team.from_leader(training.knowledge), recipe.kgat == "shuffled") if recipe.kgat else None
    lesson = Lesson(
        training.batches(disturb=None), training.steps, 2 * FURTHER_RATE if recipe.weights else FROM_SCRATCH_RATE,
        partial(judged_loss, adversary=adversary, guide=guide), guide=guide,
        selection=training.selection(recipe.budget),
    )  # fmt: skip
    return training.stage("model", training.start, _by_preset(training, lesson))


def _by_preset(training: Training, lesson: Lesson) -> Lesson:
    """Section 5.1 of the KGAT paper."""
    network = training.start
    if not training.recipe.preset:
        return lesson if is_yolo(network) else replace(lesson, rate=min(lesson.rate, FURTHER_RATE))
    if is_yolo(network):
        return replace(lesson, rate=0.01, sgd=Sgd(0.937, 5e-4))
    rate, decay = (0.001, 5e-4) if isinstance(network, Ssd) else (0.01, 1e-4)
    return replace(lesson, rate=rate, sgd=Sgd(0.9, decay))


def ad_yolo(training: Training) -> Network:
    """Ji et al., 2021: one stage with the patch class, in which half of the pictures bear a patch anywhere."""
    recipe = training.recipe
    batches = training.batches(0.5, partial(patched.anywhere, patches=training.patches(recipe.weights)))
    lesson = Lesson(batches, training.steps, 2 * FURTHER_RATE if recipe.weights else FROM_SCRATCH_RATE)
    return training.stage("model", with_classes(training.start, [PATCH_CLASS]), lesson)


def ad_yolo_plus(training: Training) -> Network:
    """Section 3.2.3 of the paper: a reference model without the patch class, then 80/20 batches with it."""
    recipe, (reference, weights) = training.recipe, _reference(training)
    batches = training.batches(
        0.2, partial(patched.on_targets, patches=training.patches(weights), target=recipe.target)
    )
    lesson = Lesson(batches, training.steps, PAPER_TOP_RATE, sgd=Sgd(0.937, 4e-4))
    return training.stage("model", with_classes(reference, [PATCH_CLASS]), lesson)


def patch_pool(training: Training) -> Network:
    """Ours: rounds of patches that are optimised against the network as it is, in a pool that keeps them all."""
    recipe, (reference, _) = training.recipe, _reference(training)
    pool = PatchPool(training.given, training.scenes(), recipe, training.team)

    def put(rng: Generator, crop: Crop) -> list[Box]:
        return patched.from_pool(rng, crop, pool, recipe.target)

    def disturb(rng: Generator, crop: Crop) -> None:
        augment.erase(rng, crop, noisy=False)  # a square of noise is a patch
        if rng.random() < LOOK_ALIKE_CHANCE:
            patched.add_look_alike(rng, crop)

    known = set(reference.names.values()) - {PATCH_CLASS}
    at_risk = any(known - part.classes for part in training.corpus.parts)
    lesson = Lesson(
        training.batches(0.7, put, disturb, full_every=5, pick=pool.pick), training.steps,
        CAREFUL_RATE if at_risk else 2 * FURTHER_RATE, pool=pool,
        loss=partial(ultralytics_loss, old=reference if at_risk else None),
    )  # fmt: skip
    return training.stage("model", with_classes(reference, [PATCH_CLASS]), lesson)


def _reference(training: Training) -> tuple[Network, str]:
    """Given weights are the reference."""
    if training.recipe.weights:
        return training.start, training.recipe.weights
    lesson = Lesson(training.batches(), training.steps, FROM_SCRATCH_RATE)
    return training.stage("reference", training.start, lesson), str(training.folder / "reference.pt")


AGAINST_PIXELS = {"cls": "cls", "loc": "loc", "mtd": "mtd", "cwat": "cwa"}
"""Each method's attack."""
METHODS: dict[str, Callable[[Training], Network]] = {
    "standard": standard,
    **{name: partial(adversarial, attack=attack) for name, attack in AGAINST_PIXELS.items()},
    "ad-yolo": ad_yolo,
    "ad-yolo-plus": ad_yolo_plus,
    "patch-pool": patch_pool,
}
