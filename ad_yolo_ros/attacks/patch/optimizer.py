"""`ad-yolo patch`: runs an attack from each start, keeps the best patch, and says when it looks too weak to trust."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ad_yolo_ros.attacks.patch.ascent import Ascent, Drawn, cosine_rate
from ad_yolo_ros.attacks.patch.eot import WHOLE, WIDE, Placing
from ad_yolo_ros.attacks.patch.files import BLOCKS, CONTROLS, Patch, load_patch, save_patch
from ad_yolo_ros.attacks.patch.objectives import OBJECTIVES
from ad_yolo_ros.attacks.patch.ranges import follower_px, shared_out
from ad_yolo_ros.attacks.patch.scenes import Scenes
from ad_yolo_ros.attacks.patch.sheets import write_loss_curve, write_printable
from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.attacks.pixel.aip import CELLS
from ad_yolo_ros.config.recipes import PatchRecipe
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import PATCH_CLASS, is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.decoded import keep_decoded
from ad_yolo_ros.data.fingerprints import remember
from ad_yolo_ros.defences.base import defence_of, defence_sha256
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.tensors import as_pixels, as_tensor
from ad_yolo_ros.report.results import PatchResult, Run, Trial
from ad_yolo_ros.training.checkpointing import Checkpointer
from ad_yolo_ros.training.loader import ahead, workers

TRIAL_BATCHES = 24
WIDE_FROM = 0.55
"""The share of the steps after which views show more of the picture."""
LONGEST = 4
"""With `until_flat`, the most that a run may take, in multiples of its steps."""
TOGETHER, FEW_VIEWS = 0.35, 4
"""The share of the steps in which a set is still one patch, if each would get fewer views than this in a step."""
MAX_PATCHES = 64
STEALTH = (1.0, 0.0, 4.0)
"""Against an input defence, restarts differ in how hard they try to pass unnoticed."""


class _Progress:
    """All that is needed to take up the work again."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.results: list[torch.Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return {"runs": [asdict(run) for run in self.runs], "results": self.results}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.runs, self.results = [Run(**run) for run in state["runs"]], state["results"]


def still_falling(losses: Sequence[float]) -> bool:
    """The last fifth of the steps lies below the fifth before, by over 2% and by more than chance allows."""
    count = len(losses) // 5
    if count < 10:
        return True
    before, last = np.array(losses[-2 * count : -count]), np.array(losses[-count:])
    chance = np.sqrt((before.var() + last.var()) / count)
    return bool(before.mean() - last.mean() > max(2 * chance, 0.02 * before.mean(), 0.005))


def doubts_of(run: Run, controls: dict[str, Trial]) -> list[str]:
    doubts = []
    if still_falling(run.losses):
        doubts.append(f"its loss was still falling after {len(run.losses)} steps")
    if run.dead_steps > len(run.losses) / 2 and run.missed < 0.9:
        doubts.append(f"the gradient was zero in {run.dead_steps} of its {len(run.losses)} steps")
    if beaten := [name for name, control in controls.items() if run.missed <= control.missed + 0.02]:
        doubts.append(f"it did no better than a square of {' or '.join(beaten)}")
    return doubts


def optimise_patch(
    recipe: PatchRecipe, settings: Settings, out: Path, scenes: Scenes | None = None, print_cm: float = 0.0
) -> PatchResult:
    """Writes the PNG, its loss curve and, with a size, a PDF. Without `scenes`, they are the settings' `source`."""
    curve, pdf = out.with_name(f"{out.stem}-loss.svg"), out.with_suffix(".pdf")
    files = [out, curve, *([pdf] if print_cm else [])]
    if out.suffix.lower() != ".png" or out.exists():
        raise UserError(f"--out '{out}' must be a .png file that does not exist yet")
    for taken in filter(Path.exists, files):
        raise UserError(f"'{taken}' exists; name another --out")
    if recipe.objective not in OBJECTIVES:
        raise UserError(f"unknown objective '{recipe.objective}'; choose {', '.join(OBJECTIVES)}")
    models = [read_model(weights, settings) for weights in recipe.weights]
    for model in models:
        model.check_target(settings.target)
    has_other = (any(not is_among(name, f"{settings.target},{PATCH_CLASS}") for name in m.names) for m in models)
    if recipe.objective == "misclassify" and not all(has_other):
        raise UserError("objective 'misclassify' needs weights that have a second class")
    physical = bool(print_cm or recipe.block or settings.placement == "decal")
    if max(recipe.sizes, 1) * max(recipe.shapes, 1) > (1 if physical else MAX_PATCHES):
        raise UserError(f"a set has at most {MAX_PATCHES} patches, and a print, a decal or a block is one")
    against = {each for model in models for each in (model.sha256, model.source_sha256)} - {""}
    names = list(itertools.islice(itertools.cycle(recipe.starts), recipe.restarts or len(recipe.starts)))
    side = CELLS if recipe.block else recipe.size
    given = [_start(name, settings, index, side) for index, name in enumerate(names)]
    defence, size = defence_of(settings), models[0].size
    placing = Placing(
        settings.patch_ratio, settings.offset, settings.patch_angle_deg, recipe.digital or bool(recipe.block),
        settings.placement == "decal",
    )  # fmt: skip
    victims = [Victim.of_file(model, defence) for model in models]
    if adversary := defence.adversary():
        victims.append(replace(victims[0], adversary=adversary))
    scenes = scenes or Scenes.of_source(settings, recipe.target_px)
    if workers():
        keep_decoded(each.example for each in scenes.sights)
    counts = (1, 1) if physical else (recipe.sizes, recipe.shapes)
    also = None if recipe.target_px or counts[0] == 1 else follower_px(settings, size)
    builds, lines, shares = shared_out(scenes, size, also, *counts)
    lines = [scenes] if counts == (1, 1) else lines
    channels = 1 if recipe.block or scenes.is_grey else 3  # a thermal or mono camera would not show colours

    def stacked(patch: Patch) -> torch.Tensor:
        return torch.stack([as_tensor(patch.for_build(each, size), side)[:channels] for each in builds])

    plain = Ascent(
        victims, lines, settings.target, OBJECTIVES[recipe.objective], placing, recipe.batch,
        block=BLOCKS.get(recipe.block), shares=shares,
    )  # fmt: skip
    attacks = [replace(plain, stealth=stealth) for stealth in (STEALTH if victims[0].surrogate else (0.0,))]
    out.parent.mkdir(parents=True, exist_ok=True)
    job = json.dumps([asdict(recipe), settings.model_dump(exclude={"out"}), [model.sha256 for model in models]])
    starts = [(name, stacked(patch)) for name, patch in zip(names, given, strict=True)]
    done, checkpointer = _restarts(attacks, starts, recipe, settings.seed, out.with_suffix(".resume"), job)
    squares = {name: stacked(_control(name, settings.seed)).expand(-1, 3, -1, -1) for name in CONTROLS}
    controls = {name: _trial(plain, settings.seed, square, recipe)[0] for name, square in squares.items()}
    index, best = min(enumerate(done.runs), key=lambda pair: (-round(pair[1].missed, 2), pair[1].loss))
    best, kept = _best_of_each(done, index, lambda patches: _trial(plain, settings.seed, patches, recipe))
    doubts, pictures = doubts_of(best, controls), [as_pixels(each) for each in kept]
    write_loss_curve(curve, {f"{number}: from {run.start}": run.losses for number, run in enumerate(done.runs, 1)})
    if print_cm:
        write_printable(pdf, pictures[0], print_cm)
    notes = {name: value for name, value in asdict(recipe).items() if name not in ("weights", "starts")}
    notes |= settings.model_dump(include={"target", "seed", "patch_ratio", "placement", "defence"})
    notes |= {"steps": len(best.losses), "missed": round(best.missed, 3), "doubts": doubts}
    made_on = remember({sight.number: sight.example for sight in scenes.sights}.values())
    notes |= {"made_on": made_on, "defence_sha256": defence_sha256(settings)}
    save_patch(out, list(zip(builds, pictures, strict=True)), size, sorted(against), notes)
    checkpointer.discard()
    return PatchResult(
        done.runs,
        best,
        controls,
        doubts,
        files,
        [(each, Trial(*trial)) for each, trial in zip(builds, best.by_patch, strict=True)],
    )


def _best_of_each(
    done: _Progress, index: int, trial: Callable[[torch.Tensor], tuple[Trial, list[Trial]]]
) -> tuple[Run, torch.Tensor]:
    """Each patch of a set is from the restart that does best in its views. `index` is the best on the whole."""
    merits = np.array([run.by_patch for run in done.runs])
    winners = np.lexsort((merits[..., 0], -merits[..., 1].round(2)), axis=0)[0]
    if (winners == index).all():
        return done.runs[index], done.results[index]
    kept = torch.stack([done.results[winner][patch] for patch, winner in enumerate(winners)])
    whole, each = trial(kept)
    by_patch = [[own.loss, own.missed] for own in each]
    return replace(
        done.runs[index], start="the best of each", loss=whole.loss, missed=whole.missed, by_patch=by_patch
    ), kept


def _control(name: str, seed: int) -> Patch:
    patch = load_patch(name, seed)
    if patch is None:
        raise UserError("a start is noise, grey or a patch, and not 'none'")
    return patch


def _start(name: str, settings: Settings, index: int, side: int) -> Patch:
    if name.lower() == "noise":
        return Patch(
            name, np.random.default_rng([settings.seed, index]).integers(51, 205, (side, side, 3), np.uint8), ""
        )
    return _control(name, settings.seed)


def _trial(attack: Ascent, seed: int, pictures: torch.Tensor, recipe: PatchRecipe) -> tuple[Trial, list[Trial]]:
    """A seed gives the same views for every patch."""
    attack, numbers = replace(attack, windows=WHOLE, block=None), range(min(TRIAL_BATCHES, recipe.steps))
    return attack.trial(
        ahead(lambda n: attack.draw(np.random.default_rng([seed, 1, n]), pictures.shape[-1]), numbers), pictures
    )


def _views(attack: Ascent, recipe: PatchRecipe, seed: list[int], side: int, step: int) -> Drawn:
    attack = replace(attack, windows=WIDE) if step >= WIDE_FROM * recipe.steps else attack
    return attack.draw(np.random.default_rng([*seed, step]), side)


def _restarts(
    attacks: list[Ascent], starts: list[tuple[str, torch.Tensor]], recipe: PatchRecipe, seed: int, state: Path, job: str
) -> tuple[_Progress, Checkpointer]:
    """Each step draws from a generator of its own, so a resumed run ends where an unbroken one would."""
    done, holder = _Progress(), torch.nn.ParameterDict({"patch": starts[0][1].clone()})
    patch = holder["patch"]
    optimiser = torch.optim.Adam([patch], recipe.rate)
    checkpointer = Checkpointer(state, job, patch=holder, optimiser=optimiser, progress=done)
    for index in range(len(done.results), len(starts)):
        attack, (name, start) = attacks[index % len(attacks)], starts[index]
        if index == len(done.runs):
            done.runs.append(Run(Path(name).name))
            patch.data.copy_(start)
            optimiser.state.clear()
        run = done.runs[index]
        label, first = f"optimising {index + 1} of {len(starts)}", len(run.losses)
        steps = range(first, recipe.steps * (LONGEST if recipe.until_flat else 1))
        bar = progress(steps, label, recipe.steps, first)
        together = TOGETHER * recipe.steps * (recipe.batch < FEW_VIEWS * len(start) and bool((start == start[0]).all()))
        batches = ahead(partial(_views, attack, recipe, [seed, 0, index], patch.shape[-1]), steps)
        for step, drawn in zip(bar, batches, strict=False):
            if step >= recipe.steps and step % max(1, recipe.steps // 10) == 0 and not still_falling(run.losses):
                break
            rate = cosine_rate(recipe.rate, step / recipe.steps)
            loss, alive = attack.step(drawn, patch, optimiser, rate, as_one=step < together)
            run.losses.append(loss)
            run.dead_steps += not alive
            bar.set_postfix(loss=f"{np.mean(run.losses[-50:]):.3f}", refresh=False)
            checkpointer.reached(step + 1)
        saved = (attack.pictures(patch).detach() * 255).round() / 255
        trial, by_patch = _trial(attack, seed, saved, recipe)
        run.loss, run.missed, run.by_patch = trial.loss, trial.missed, [[each.loss, each.missed] for each in by_patch]
        done.results.append(saved)
    return done, checkpointer
