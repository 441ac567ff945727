"""What each command does. Imports wait until a command runs, so that none pays for another's."""

from __future__ import annotations

import dataclasses
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ad_yolo_ros import api, registry
from ad_yolo_ros.cli.arguments import given
from ad_yolo_ros.config import grid
from ad_yolo_ros.config.recipes import PatchRecipe, Recipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.extras import training_extra
from ad_yolo_ros.evaluation import gates
from ad_yolo_ros.metrics.summary import read_summary, write_summary
from ad_yolo_ros.report import terminal


def demo(arguments: Namespace) -> None:
    """Three short live runs: clean, attacked and defended, and a report that compares them."""
    from ad_yolo_ros.runner.demo import demo

    folder = demo(given(arguments), arguments.thermal)
    print(f"\nReport: {folder / 'report.html'}")


def run(arguments: Namespace) -> None:
    """The live loop on rclpy nodes, as ros2 launch starts it. Takes name:=value too."""
    from ad_yolo_ros.runner.description import describe
    from ad_yolo_ros.runner.supervisor import supervise

    with describe(parse(given(arguments), live=True)) as description:
        print(description.banner, flush=True)
        try:
            supervise(description)
        finally:
            _print(terminal.run_lines(description.folder))


def replay(arguments: Namespace) -> None:
    """Score a bag, video or image folder, frame by frame."""
    result = api.replay(controls=not arguments.no_controls, **given(arguments))
    print(result)
    _enforce(gates.run_breach(read_summary(result.folder), _limits(arguments)))


def report(arguments: Namespace) -> None:
    """Write a run's report again, also for a run that was killed."""
    from ad_yolo_ros.report.html import write_run_report
    from ad_yolo_ros.report.run_summary import summary_of

    folder = Path(arguments.folder).expanduser().absolute()
    summary = summary_of(folder)
    if not (folder / run_files.SUMMARY).exists():
        write_summary(folder, summary)
    write_run_report(folder)
    _print(terminal.run_lines(folder))


def compare(arguments: Namespace) -> None:
    """Set runs side by side, and show the frames on which they differ."""
    from ad_yolo_ros.report.comparison import compare

    _print(terminal.comparison_lines(compare([Path(each).expanduser() for each in arguments.folders], arguments.out)))


def campaign(arguments: Namespace) -> None:
    """Closed-loop rounds in lockstep, for each combination of the settings that have several values."""
    grid.campaign_combinations(given(arguments), gated=bool(limits := _limits(arguments)))
    options = {"rounds": arguments.rounds, "workers": arguments.workers or 0, "scheduler": arguments.scheduler}
    print(result := api.campaign(**options, **given(arguments)))
    _enforce(gates.campaign_breach(read_summary(result.folder)["results"], limits))


def evaluate(arguments: Namespace) -> None:
    """Average precision on a labelled set: clean, with a patch on every target, and with every pixel attacked."""
    options = {name: getattr(arguments, name) for name in ("split", "images", "min_px")}
    print(result := api.evaluate(arguments.data, controls=not arguments.no_controls, **options, **given(arguments)))
    asked = grid.evaluation_combinations(given(arguments), Path(arguments.data).expanduser())
    _enforce(gates.evaluation_breach(read_summary(result.folder)["results"], asked, _limits(arguments)))


def certify(arguments: Namespace) -> None:
    """Certified recall on a labelled set, by patch size: ObjectSeeker's, or with that defence double-mask's."""
    from ad_yolo_ros.evaluation.certify import certify
    from ad_yolo_ros.evaluation.pans import certify_pans
    from ad_yolo_ros.evaluation.pictures import Pictures

    if arguments.lines > 200:
        raise UserError("--lines must be at most 200")
    settings = parse({"patch": "none", "source": api.existing(arguments.data)} | given(arguments))
    ratios = sorted(set(arguments.ratios or [0.1, 0.2, 0.3, 0.4, 0.5]))
    pictures = Pictures.read(Path(arguments.data).expanduser(), arguments.split, arguments.images)
    if settings.defence == "double-mask":
        _print(terminal.pans_lines(certify_pans(settings, pictures, ratios, arguments.min_px)))
    elif settings.patch != "none" or settings.attack != "none" or arguments.min_px:
        raise UserError("--patch, --attack and --min-px go with --defence double-mask; ObjectSeeker needs none")
    else:
        folder = certify(settings, pictures, ratios, arguments.lines, arguments.blanked_threshold)
        _print(terminal.certificates_lines(folder))


def record(arguments: Namespace) -> None:
    """A labelled data set from a simulator."""
    from ad_yolo_ros.training.record import record

    values = {"seed": 1000} | grid.stated(given(arguments), ["scenario"])  # clear of the seeds that a campaign tests on
    scenarios = grid.combinations(grid.with_scenarios(values), ["scenario"])
    folder = record(scenarios, arguments.rounds, arguments.views, arguments.left_behind)
    print(f"Data set: {folder}")


def label(arguments: Namespace) -> None:
    """Label footage with a large detector, or fill in the boxes that a labelled set lacks."""
    from ad_yolo_ros.training.label import SPLITS, LabelRecipe, label

    recipe = LabelRecipe(
        arguments.classes, arguments.coarse, arguments.sure, arguments.size, tuple(arguments.split or SPLITS),
        arguments.every,
    )  # fmt: skip
    settings = parse(given(arguments) | {"source": api.recording(arguments.source)})
    folder, counts, notes = label(settings, recipe)
    print(f"Boxes: {', '.join(f'{name} {count}' for name, count in counts.items()) or 'none'}.")
    for note in notes:
        print(f"Note: {note}")
    print(f"Model-labelled set: {folder}")


def patch(arguments: Namespace) -> None:
    """Optimise a patch against one detector or several."""
    names = {each.name for each in dataclasses.fields(PatchRecipe)} | {"data", "start", "print_cm"}
    options = {name: value for name, value in vars(arguments).items() if name in names and value is not None}
    print(api.optimise_patch(**given(arguments) | options))


def train(arguments: Namespace) -> None:
    """Train a detector, or harden one against patches or pixel attacks."""
    settings, method, model = parse(_reading(arguments)), *map(registry.name_of, (arguments.method, arguments.model))
    registry.trust(method)
    registry.trust(model)
    recipe = _recipe(
        arguments, method=method, data=tuple(arguments.data), patches=tuple(arguments.patch or ()),
        target=settings.target, seed=settings.seed, target_px=arguments.target_px, model=model,
        kgat=arguments.kgat, backbone=arguments.backbone, rate=arguments.rate, round_steps=arguments.round_steps,
    )  # fmt: skip
    with training_extra():
        from ad_yolo_ros.training.command import train

    if folder := train(recipe, arguments.out, settings):
        _print(terminal.training_lines(folder))


def calibrate(arguments: Namespace) -> None:
    """Lower a hardened detector's patch scores until clean pictures seldom raise an alert."""
    sources = [api.existing(each) for each in arguments.data]
    with training_extra():
        from ad_yolo_ros.training import calibration

    folder, result = calibration.calibrate(parse(given(arguments)), sources, arguments.alert_rate)
    print(f"Alerts on {result.images} clean pictures: {result.alerts_before} before, {result.alerts_after} now.")
    print(f"Weights: {folder / 'model.onnx'}")


def table(arguments: Namespace) -> None:
    """Train several methods on one set, and score each under several attacks, as in the KGAT paper's Table 1."""
    from ad_yolo_ros.evaluation import table

    recipe = _recipe(arguments, method="", data=())
    models = arguments.model or ["" if arguments.weights else "yolov8x" if arguments.preset else "yolo"]
    seeds = [parse({"seed": seed}).seed for seed in arguments.seeds or [0]]
    choices: Any = (models, arguments.method or table.METHODS, seeds, arguments.attacks or table.ATTACKS)
    cells = table.Grid(arguments.images, *(list(dict.fromkeys(each)) for each in choices))
    folder = table.table(Path(arguments.data).expanduser(), cells, recipe, arguments.out)
    _print(terminal.rows_lines(folder, table.rows_of(read_summary(folder))))


def _reading(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("target", "seed", "class_names", "layout")}


def _recipe(arguments: Namespace, **own: Any) -> Recipe:
    names = ("weights", "steps", "batch", "crop", "attack_steps", "preset", "select_on")
    shared = {name: getattr(arguments, name) for name in names}
    budget = parse({"budget": arguments.budget}).budget
    return Recipe(**shared, input_size=arguments.size, budget=budget, **own)


def knowledge(arguments: Namespace) -> None:
    """Which class is warmer than which in a thermal set, and how stable each order is, as KGAT finds it."""
    from ad_yolo_ros.core.progress import progress
    from ad_yolo_ros.data.knowledge import Knowledge
    from ad_yolo_ros.data.labelled import LabelledSet
    from ad_yolo_ros.report.relations import relations, write_relations

    out = Path(arguments.out).expanduser()
    if out.suffix.lower() not in (".png", ".svg", ".pdf") or out.exists():
        raise UserError(f"--out '{out}' must be a .png, .svg or .pdf file that does not exist yet")
    examples = LabelledSet(Path(arguments.data).expanduser()).split("train")
    found = Knowledge.of(example.load() for example in progress(examples, "reading greys"))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_relations(found, out)
    _print(terminal.table_lines(relations(found)))
    print(f"Picture: {out}")


def export(arguments: Namespace) -> None:
    """Build a TensorRT engine ahead of time, or write weights as ONNX or INT8."""
    from ad_yolo_ros.detect.export.command import export

    settings, data = parse(given(arguments)), _optional_path(arguments.data)
    for line in export(settings, data, arguments.int8 or settings.precision == "int8"):
        print(line, flush=True)


def bench(arguments: Namespace) -> None:
    """Measure latency beside a plain Ultralytics node, the live loop, swaps and replay."""
    from ad_yolo_ros.bench.suite import PARTS, bench

    settings = parse(given(arguments))
    job = settings.but(weights=arguments.weights or "")
    _print(
        terminal.bench_lines(
            bench(job, _optional_path(arguments.data), arguments.count, arguments.size, arguments.only or PARTS)
        )
    )


def doctor(arguments: Namespace) -> None:
    """What this machine has, and what to install for what it lacks."""
    from ad_yolo_ros.runner.doctor import examine

    settings = parse(given(arguments))
    if settings.source_kind not in ("builtin", "airsim"):
        raise UserError(f"--source '{settings.source}' is not airsim://host:port")
    findings = examine(settings)
    _print(terminal.table_lines([["ok" if each.present else "missing", each.topic, each.text] for each in findings]))
    for each in findings:
        if not each.present and each.topic in ("AirSim", settings.runtime):
            raise UserError(f"{each.topic} was asked for, and does not work here")


def sim(arguments: Namespace) -> None:
    """The built-in simulator alone, for any AirSim client."""
    from ad_yolo_ros.sim.server import serve

    if arguments.port not in range(65536):
        raise UserError("--port must be from 0 to 65535")
    settings = parse(given(arguments))
    serve(
        arguments.port, settings.scenario, settings.seed, lambda port: print(f"airsim://127.0.0.1:{port}", flush=True)
    )


def _optional_path(text: str | None) -> Path | None:
    return api.existing(text) if text else None


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def _limits(arguments: Namespace) -> list[gates.Limit]:
    return gates.limits_of(arguments.fail_under, arguments.fail_over)


def _enforce(breach: str) -> None:
    if breach:
        raise UserError(breach)
