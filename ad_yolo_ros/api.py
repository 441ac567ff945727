"""The Python API. Keywords are the commands' flags, and bad input raises `UserError`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ad_yolo_ros.config import grid
from ad_yolo_ros.config.recipes import PatchRecipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.extras import training_extra

if TYPE_CHECKING:
    from ad_yolo_ros.detect.detector import Detector
    from ad_yolo_ros.report.results import CampaignResult, EvaluationResult, PatchResult, RunResult

Location = str | os.PathLike[str]


def load_detector(weights: Location = "ad-yolo-plus", **settings: Any) -> Detector:
    """A warm detector, inside its `defence`. Its `detect` takes a BGR array, and gives `Detection`s, best first."""
    from ad_yolo_ros.detect.detector import Detector
    from ad_yolo_ros.detect.model_file import read_model

    parsed = parse(settings | {"weights": os.fspath(weights)})
    if "target" not in parsed.model_fields_set:
        names = read_model(parsed.weights, parsed).names
        parsed = parsed if any(is_among(name, parsed.target) for name in names) else parsed.but(target=names[0])
    return Detector(parsed.weights, parsed)


def replay(source: Location, *, controls: bool = True, **settings: Any) -> RunResult:
    """Scores a bag, a video or an image folder, frame by frame. With a threat, its controls are scored too."""
    from ad_yolo_ros.evaluation import replay
    from ad_yolo_ros.report.results import RunResult

    return RunResult.read(replay.replay(parse(settings | {"source": recording(source)}), controls))


def campaign(*, rounds: int = 30, workers: int = 0, scheduler: str = "", **settings: Any) -> CampaignResult:
    """Closed-loop rounds in lockstep, for each combination of the settings that are lists."""
    from ad_yolo_ros.evaluation import campaign
    from ad_yolo_ros.report.results import CampaignResult

    if rounds < 1 or workers < 0:
        raise UserError("rounds must be at least 1, and workers at least 0")
    return CampaignResult.read(campaign.campaign(grid.campaign_combinations(settings), rounds, workers, scheduler))


def evaluate(
    data: Location,
    *,
    split: str | None = None,
    images: int | None = None,
    min_px: int = 0,
    controls: bool = True,
    **settings: Any,
) -> EvaluationResult:
    """Average precision on a labelled set: clean, and under each combination of the settings that are lists."""
    from ad_yolo_ros.evaluation import evaluate
    from ad_yolo_ros.evaluation.pictures import Pictures
    from ad_yolo_ros.report.results import EvaluationResult

    combinations = grid.evaluation_combinations(settings, Path(data).expanduser())
    pictures = Pictures.read(Path(data).expanduser(), split, images)
    return EvaluationResult.read(evaluate.evaluate(combinations, pictures, controls, min_px))


def optimise_patch(
    weights: Location | Sequence[Location],
    data: Location,
    out: Location,
    *,
    start: Location | Sequence[Location] = "noise",
    print_cm: float | None = None,
    **options: Any,
) -> PatchResult:
    """Optimises a patch against one detector or several, on a labelled set or on footage, and writes it as PNG."""
    from ad_yolo_ros.attacks.patch.sheets import PRINT_CM

    own = {each.name: options.pop(each.name) for each in dataclasses.fields(PatchRecipe) if each.name in options}
    victims = tuple(parse({"weights": each}).weights for each in _several(weights))
    recipe = PatchRecipe(victims, starts=_several(start), **own)
    settings = parse(options | {"weights": victims[0], "source": existing(data), "out": os.fspath(out)})
    if print_cm is not None and not PRINT_CM[0] <= print_cm <= PRINT_CM[1]:
        raise UserError("--print-cm must be from {} to {}".format(*PRINT_CM))
    if settings.placement in ("sliding", "background"):
        raise UserError(f"a patch is optimised on the target; placement '{settings.placement}' is for testing it")
    physical = print_cm or settings.placement == "decal"
    if recipe.digital and physical:
        raise UserError("--digital is for a patch that is neither printed nor a decal")
    if recipe.block and (physical or recipe.starts != ("noise",)):
        raise UserError("--block takes no --start, and is neither printed nor a decal")
    with training_extra():
        from ad_yolo_ros.attacks.patch import optimizer

    return optimizer.optimise_patch(recipe, settings, Path(settings.out), print_cm=print_cm or 0)


def existing(location: Location) -> Path:
    if not (path := Path(location).expanduser().absolute()).exists():
        raise UserError(f"'{location}' does not exist")
    return path


def recording(location: Location) -> str:
    path = os.path.expanduser(location)
    return str(Path(path).absolute()) if os.path.exists(path) else path  # a URL is no path


def _several(given: Location | Sequence[Location]) -> tuple[str, ...]:
    return tuple(str(each) for each in ([given] if isinstance(given, str | os.PathLike) else given))
