"""`ad-yolo patch`: runs an attack from each start, keeps the best patch, and says when it looks too weak to trust."""

from __future__ import annotations

import itertools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ad_yolo_ros.attack.patches import BLOCKS, CONTROLS, load_patch, save_patch
from ad_yolo_ros.attack.sheets import write_loss_curve, write_printable
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.learn.ascent import Attack, Trial, as_pixels, as_tensor, cosine_rate
from ad_yolo_ros.learn.blocks import CELLS
from ad_yolo_ros.learn.objectives import OBJECTIVES
from ad_yolo_ros.learn.resume import Savepoint
from ad_yolo_ros.learn.scenes import Scenes
from ad_yolo_ros.learn.shields import shield_of
from ad_yolo_ros.learn.victim import Victim
from ad_yolo_ros.learn.views import WIDE, WIDEST, Placing

TRIAL_BATCHES = 24
WIDE_FROM = 0.55
"""The share of the steps after which views show more of the picture."""
LONGEST = 4
"""With `until_flat`, the most that a run may take, in multiples of its steps."""
STEALTH = (1.0, 0.0, 4.0)
"""Against an input defence, restarts differ in how hard they try to pass unnoticed."""


@dataclass(frozen=True)
class PatchRecipe:
    weights: tuple[str, ...]
    objective: str = "hide"
    steps: int = 1000
    batch: int = 8
    rate: float = 0.12
    size: int = 64
    starts: tuple[str, ...] = ("noise",)
    restarts: int = 0
    """0 is one for each start."""
    until_flat: bool = False
    digital: bool = False
    target_px: tuple[int, int] | None = None
    block: str = ""
    """`cold` or `hot`: only the shape is optimised."""


@dataclass
class Run:
    """One restart."""

    start: str
    losses: list[float] = field(default_factory=list)
    dead_steps: int = 0
    loss: float = 0.0
    missed: float = 0.0
    """Both on the trial's views, once the run is over."""


@dataclass(frozen=True)
class Outcome:
    runs: list[Run]
    best: Run
    controls: dict[str, Trial]
    doubts: list[str]
    files: list[Path]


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
) -> Outcome:
    """Writes the PNG, its loss curve and, with a size, a PDF. Without `scenes`, they are the settings' `source`."""
    curve, pdf = out.with_name(f"{out.stem}-loss.svg"), out.with_suffix(".pdf")
    files = [out, curve, *([pdf] if print_cm else [])]
    if out.suffix.lower() != ".png" or out.exists():
        raise UserError(f"--out '{out}' must be a .png file that does not exist yet")
    for taken in filter(Path.exists, files):
        raise UserError(f"'{taken}' exists; name another --out")
    if recipe.objective not in OBJECTIVES:
        raise UserError(f"unknown objective '{recipe.objective}'; choose {', '.join(OBJECTIVES)}")
    models = [read_model(weights, settings.class_names) for weights in recipe.weights]
    for model in models:
        model.check_target(settings.target)
    if recipe.objective == "misclassify" and any(len({*map(str.casefold, m.names)} - {"patch"}) < 2 for m in models):
        raise UserError("objective 'misclassify' needs weights that have a second class")
    against = {each for model in models for each in (model.sha256, model.source_sha256)} - {""}
    names = itertools.islice(itertools.cycle(recipe.starts), recipe.restarts or len(recipe.starts))
    starts = [
        (name, _start(name, settings, index, CELLS if recipe.block else recipe.size))
        for index, name in enumerate(names)
    ]
    shield = shield_of(settings)
    placing = Placing(
        settings.patch_ratio, settings.offset, settings.patch_angle_deg, recipe.digital, settings.placement == "decal"
    )
    victims = [Victim.of_file(model, shield) for model in models]
    for victim in victims if settings.defence in ("lgs", "jedi") else ():
        victim.takes_windows = False  # these set their thresholds by the whole picture
    scenes = scenes or Scenes.of_source(settings, recipe.target_px)
    channels = 1 if recipe.block or scenes.is_grey else 3  # a thermal or mono camera would not show colours
    starts = [(name, start[:channels]) for name, start in starts]
    attacks = [
        Attack(
            victims,
            scenes,
            settings.target,
            OBJECTIVES[recipe.objective],
            placing,
            recipe.batch,
            stealth,
            block=BLOCKS.get(recipe.block),
        )
        for stealth in (STEALTH if shield else (0.0,))
    ]
    out.parent.mkdir(parents=True, exist_ok=True)
    job = json.dumps([asdict(recipe), settings.model_dump(exclude={"out"}), [model.sha256 for model in models]])
    done, savepoint = _restarts(attacks, starts, recipe, settings.seed, out.with_suffix(".resume"), job)
    squares = {name: as_tensor(_control(name, settings.seed), recipe.size)[:channels] for name in CONTROLS}
    controls = {
        name: _trial(attacks[0], settings.seed, square.expand(3, -1, -1), recipe) for name, square in squares.items()
    }
    index, best = min(enumerate(done.runs), key=lambda pair: (-round(pair[1].missed, 2), pair[1].loss))
    doubts, pixels = doubts_of(best, controls), as_pixels(done.results[index])
    write_loss_curve(curve, {f"{number}: from {run.start}": run.losses for number, run in enumerate(done.runs, 1)})
    if print_cm:
        write_printable(pdf, pixels, print_cm)
    notes = {name: value for name, value in asdict(recipe).items() if name not in ("weights", "starts")}
    notes |= settings.model_dump(include={"target", "seed", "patch_ratio", "placement", "defence"})
    notes |= {"steps": len(best.losses), "missed": round(best.missed, 3), "doubts": doubts}
    save_patch(out, pixels, sorted(against), notes)
    savepoint.discard()
    return Outcome(done.runs, best, controls, doubts, files)


def _control(name: str, seed: int, scenario: str = "") -> Image:
    patch = load_patch(name, seed, scenario)
    if patch is None:
        raise UserError("a start is noise, grey or a patch, and not 'none'")
    return patch.pixels


def _start(name: str, settings: Settings, index: int, size: int) -> torch.Tensor:
    if name.lower() == "noise":
        return as_tensor(
            np.random.default_rng([settings.seed, index]).integers(51, 205, (size, size, 3), np.uint8), size
        )
    return as_tensor(_control(name, settings.seed, settings.scenario), size)


def _trial(attack: Attack, seed: int, patch: torch.Tensor, recipe: PatchRecipe) -> Trial:
    return replace(attack, windows=WIDEST).trial([seed, 1], patch, min(TRIAL_BATCHES, recipe.steps))


def _restarts(
    attacks: list[Attack], starts: list[tuple[str, torch.Tensor]], recipe: PatchRecipe, seed: int, state: Path, job: str
) -> tuple[_Progress, Savepoint]:
    """Each step draws from a generator of its own, so a resumed run ends where an unbroken one would."""
    done, holder = _Progress(), torch.nn.ParameterDict({"patch": starts[0][1].clone()})
    patch = holder["patch"]
    optimiser = torch.optim.Adam([patch], recipe.rate)
    savepoint = Savepoint(state, job, patch=holder, optimiser=optimiser, progress=done)
    for index in range(len(done.results), len(starts)):
        attack, (name, start) = attacks[index % len(attacks)], starts[index]
        if index == len(done.runs):
            done.runs.append(Run(Path(name).name))
            patch.data.copy_(start)
            optimiser.state.clear()
        run = done.runs[index]
        label, first = f"optimising {index + 1} of {len(starts)}", len(run.losses)
        bar = progress(range(first, recipe.steps * (LONGEST if recipe.until_flat else 1)), label, recipe.steps, first)
        for step in bar:
            if step >= recipe.steps and step % max(1, recipe.steps // 10) == 0 and not still_falling(run.losses):
                break
            rng = np.random.default_rng([seed, 0, index, step])
            attack = replace(attack, windows=WIDE) if step >= WIDE_FROM * recipe.steps else attack
            loss, alive = attack.step(rng, patch, optimiser, cosine_rate(recipe.rate, step / recipe.steps))
            run.losses.append(loss)
            run.dead_steps += not alive
            bar.set_postfix(loss=f"{np.mean(run.losses[-50:]):.3f}", refresh=False)
            savepoint.reached(step + 1)
        saved = (attack.picture(patch).detach() * 255).round() / 255
        trial = _trial(attack, seed, saved, recipe)
        run.loss, run.missed = trial.loss, trial.missed
        done.results.append(saved)
    return done, savepoint
