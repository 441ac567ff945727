"""`ad-yolo table`: trains each method, scores it under each attack, and writes the KGAT paper's Table 1."""

from __future__ import annotations

import itertools
import json
import shutil
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.extras import training_extra
from ad_yolo_ros.core.folders import finish, resumable_folder
from ad_yolo_ros.data import splits
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.evaluation.evaluate import evaluate
from ad_yolo_ros.evaluation.pictures import Pictures
from ad_yolo_ros.metrics.summary import FORMAT, Summary, read_summary, versions, write_summary
from ad_yolo_ros.report.evaluation import WORST
from ad_yolo_ros.report.html import write_table_report

METHODS = ("standard", "loc", "cls", "mtd", "cwat", "mtd+kgat")
ATTACKS = ("cls", "loc", "mtd", "cwa", "dag", "blur", "salt-pepper", "gaussian")
"""The paper's columns."""
GUIDES = {"": "", "kgat": "on", "shuffled": "shuffled"}


@dataclass(frozen=True)
class Grid:
    images: int | None
    models: Sequence[str]
    methods: Sequence[str]
    seeds: Sequence[int]
    attacks: Sequence[str]


def table(data: Path, grid: Grid, shared: Recipe, out: str | None) -> Path:
    """`shared` is the `Recipe` of every row. Without weights or a preset, hardening starts from the standard model."""
    with training_extra():
        from ad_yolo_ros.training.command import checked_method, train

    labelled = LabelledSet(data)
    recipes = {
        (model, method, seed): _recipe(shared, model, method, seed)
        for model, seed, method in itertools.product(grid.models, grid.seeds, grid.methods)
    }
    for recipe in recipes.values():
        checked_method(recipe)
    for attack in grid.attacks:
        parse({"attack": attack, "budget": shared.budget})
    folder = resumable_folder(out, "table", json.dumps([str(data.absolute()), asdict(grid), asdict(shared)]))
    split = folder / splits.FILE
    if not split.exists():
        labelled.save_split(split)

    def trained(model: str, method: str, seed: int) -> Path:
        own, recipe = folder / f"{model or 'model'}-{method}-{seed}", _recipe(shared, model, method, seed)
        if not (own / "recipe.json").exists():
            if method != "standard" and not (shared.weights or shared.preset):
                recipe = replace(recipe, model="", weights=str(trained(model, "standard", seed) / "model.pt"))
            print(f"Training {own.name}", flush=True)
            train(replace(recipe, data=(str(split),)), own)
        return own

    pictures = Pictures.read(split, "test", grid.images)
    scored = {key: _scored(trained(*key), pictures, grid.attacks, shared.budget) for key in recipes}
    results = [
        {"model": model or shared.weights, "method": method, "attack": attack}
        | _over_seeds([_figure(scored[model, method, seed], attack, grid.attacks) for seed in grid.seeds])
        for model, method in itertools.product(grid.models, grid.methods)
        for attack in (
            *dict.fromkeys(each["attack"] for each in scored[model, method, grid.seeds[0]]["results"]),
            "mean",
        )
    ]
    summary = {
        "format": FORMAT,
        "data": str(data),
        "images": len(pictures.examples),
        "seeds": list(grid.seeds),
        "cautions": list(dict.fromkeys(note for each in scored.values() for note in each["cautions"])),
        "results": results,
        "recipe": asdict(shared),
        "versions": versions(),
    }
    write_summary(folder, summary)
    write_table_report(folder, "table.html", rows=rows_of(summary))
    finish(folder)
    return folder


def rows_of(summary: Summary) -> list[list[str]]:
    """mAP50 in percent, under a row of headings."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for each in summary["results"]:
        spread = "" if each["std"] is None else f" ±{100 * each['std']:.1f}"
        name = {"none": "clean", WORST: "worst by image"}.get(each["attack"], each["attack"])
        rows.setdefault((each["model"], each["method"]), {})[name] = f"{100 * each['map50']:.1f}{spread}"
    return [["model", "method", *next(iter(rows.values()))], *([*key, *cells.values()] for key, cells in rows.items())]


def _recipe(shared: Recipe, model: str, method: str, seed: int) -> Recipe:
    name, _, guide = method.partition("+")
    if name not in METHODS or guide not in GUIDES:
        raise UserError(
            f"unknown method '{method}'; choose standard, or cls, loc, mtd or cwat, with +kgat or +shuffled"
        )
    return replace(shared, model=model, method=name, kgat=GUIDES[guide], seed=seed)


def _scored(model: Path, pictures: Pictures, attacks: Sequence[str], budget: int) -> Summary:
    out = model / "evaluation"
    if not (out / run_files.REPORT).exists():
        shutil.rmtree(out, ignore_errors=True)  # what an interruption left
        target = next(each.label for example in pictures.examples for each in example.objects)
        given = {"weights": str(model), "patch": "none", "budget": budget, "target": target, "out": str(out)}
        evaluate([parse(given | {"attack": attack}) for attack in attacks], pictures)
    return read_summary(out)


def _figure(scored: Summary, attack: str, attacks: Sequence[str]) -> float:
    """The paper's mean is over the clean figure and the attacks."""
    found: Mapping[str, float] = {each["attack"]: each["map50"] for each in scored["results"]}
    return statistics.fmean(found[name] for name in {"none", *attacks}) if attack == "mean" else found[attack]


def _over_seeds(values: list[float]) -> Summary:
    spread = statistics.stdev(values) if len(values) > 1 else None
    return {"map50": statistics.fmean(values), "std": spread, "by_seed": values}
