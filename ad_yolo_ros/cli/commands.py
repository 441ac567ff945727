"""What each command does. Imports wait until a command runs, so that none pays for another's."""

from __future__ import annotations

import importlib
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from ad_yolo_ros.cli.arguments import given
from ad_yolo_ros.cli.printing import (
    print_bench,
    print_campaign,
    print_certificates,
    print_comparison,
    print_evaluation,
    print_patch,
    print_rows,
    print_run,
    print_table,
    print_training,
)
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.loop import grid
from ad_yolo_ros.score import gates
from ad_yolo_ros.score.summary import read_summary, write_summary


def demo(arguments: Namespace) -> None:
    """Three short live runs: clean, attacked and defended, and a report that compares them."""
    from ad_yolo_ros.loop.demo import demo

    folder = demo(given(arguments), arguments.thermal)
    print(f"\nReport: {folder / 'report.html'}")


def run(arguments: Namespace) -> None:
    """The live loop on rclpy nodes, as ros2 launch starts it. Takes name:=value too."""
    from ad_yolo_ros.loop.description import describe
    from ad_yolo_ros.loop.supervisor import supervise

    with describe(parse(given(arguments))) as description:
        print(description.banner, flush=True)
        try:
            supervise(description)
        finally:
            print_run(description.folder)


def replay(arguments: Namespace) -> None:
    """Score a bag, video or image folder, frame by frame."""
    from ad_yolo_ros.loop.replay import replay

    settings = parse(given(arguments) | {"source": _recording(arguments.source)})
    folder = replay(settings, controls=not arguments.no_controls)
    print_run(folder)
    _enforce(gates.run_breach(read_summary(folder), _limits(arguments)))


def report(arguments: Namespace) -> None:
    """Write a run's report again, also for a run that was killed."""
    from ad_yolo_ros.score.report import write_run_report
    from ad_yolo_ros.score.run_summary import summary_of

    folder = Path(arguments.folder).expanduser().absolute()
    summary = summary_of(folder)
    if not (folder / run_files.SUMMARY).exists():
        write_summary(folder, summary)
    write_run_report(folder)
    print_run(folder)


def compare(arguments: Namespace) -> None:
    """Set runs side by side, and show the frames on which they differ."""
    from ad_yolo_ros.score.comparison import compare

    print_comparison(compare([Path(each).expanduser() for each in arguments.folders], arguments.out))


def campaign(arguments: Namespace) -> None:
    """Closed-loop rounds in lockstep, for each combination of the settings that have several values."""
    from ad_yolo_ros.loop.campaign import campaign

    limits = _limits(arguments)
    combinations = grid.campaign_combinations(given(arguments), gated=bool(limits))
    folder = campaign(combinations, arguments.rounds, arguments.workers or 0, arguments.scheduler)
    print_campaign(folder)
    _enforce(gates.campaign_breach(read_summary(folder)["results"], limits))


def evaluate(arguments: Namespace) -> None:
    """Average precision on a labelled set: clean, with a patch on every target, and with every pixel attacked."""
    from ad_yolo_ros.loop.evaluate import evaluate
    from ad_yolo_ros.loop.pictures import Pictures

    arguments.patch = arguments.patch or "none"
    arguments.source = str(Path(arguments.data).expanduser().absolute())
    settings = grid.combinations(given(arguments), grid.EVALUATION)
    pictures = Pictures.read(Path(arguments.data).expanduser(), arguments.split, arguments.images)
    folder = evaluate(settings, pictures, not arguments.no_controls, arguments.min_px)
    print_evaluation(folder)
    _enforce(gates.evaluation_breach(read_summary(folder)["results"], settings, _limits(arguments)))


def certify(arguments: Namespace) -> None:
    """ObjectSeeker's certified recall on a labelled set, by patch size and place."""
    from ad_yolo_ros.loop.certify import certify
    from ad_yolo_ros.loop.pictures import Pictures

    if arguments.lines > 200:
        raise UserError("--lines must be at most 200")
    settings, ratios = (
        parse(given(arguments) | {"patch": "none"}),
        sorted(set(arguments.ratios or [0.1, 0.2, 0.3, 0.4, 0.5])),
    )
    pictures = Pictures.read(Path(arguments.data).expanduser(), arguments.split, arguments.images)
    print_certificates(certify(settings, pictures, ratios, arguments.lines, arguments.blanked_threshold))


def record(arguments: Namespace) -> None:
    """A labelled data set from a simulator."""
    from ad_yolo_ros.loop.record import record

    values = {"seed": 1000} | grid.stated(given(arguments), ["scenario"])  # clear of the seeds that a campaign tests on
    scenarios = grid.combinations(grid.with_scenarios(values), ["scenario"])
    folder = record(scenarios, arguments.rounds, arguments.views, arguments.left_behind)
    print(f"Data set: {folder}")


def label(arguments: Namespace) -> None:
    """Label footage with a large detector, or fill in the boxes that a labelled set lacks."""
    from ad_yolo_ros.loop.label import SPLITS, LabelRecipe, label

    recipe = LabelRecipe(
        arguments.classes, arguments.coarse, arguments.sure, arguments.input_size, tuple(arguments.split or SPLITS),
        arguments.every,
    )  # fmt: skip
    settings = parse(given(arguments) | {"source": _recording(arguments.source)})
    folder, counts, notes = label(settings, recipe)
    print(f"Boxes: {', '.join(f'{name} {count}' for name, count in counts.items()) or 'none'}.")
    for note in notes:
        print(f"Note: {note}")
    print(f"Model-labelled set: {folder}")


def patch(arguments: Namespace) -> None:
    """Optimise a patch against one detector or several."""
    from ad_yolo_ros.attack.sheets import PRINT_CM

    if arguments.size not in range(2, 1025):
        raise UserError("--size must be from 2 to 1024")
    if not 0 < arguments.rate <= 1:
        raise UserError("--rate must be above 0 and at most 1")
    if arguments.print_cm is not None and not PRINT_CM[0] <= arguments.print_cm <= PRINT_CM[1]:
        raise UserError("--print-cm must be from {} to {}".format(*PRINT_CM))
    weights = tuple(parse({"weights": each}).weights for each in arguments.weights)
    settings = parse(given(arguments) | {"weights": weights[0], "source": str(_optional_path(arguments.data))})
    if settings.placement in ("sliding", "background"):
        raise UserError(f"a patch is optimised on the target; placement '{settings.placement}' is for testing it")
    if arguments.digital and (arguments.print_cm or settings.placement == "decal"):
        raise UserError("--digital is for a patch that is neither printed nor a decal")
    if arguments.block and (arguments.print_cm or arguments.start or settings.placement == "decal"):
        raise UserError("--block takes no --start, and is neither printed nor a decal")
    optimise = importlib.import_module("ad_yolo_ros.learn.optimise")
    recipe = optimise.PatchRecipe(
        weights, arguments.objective.lower(), arguments.steps, arguments.batch, arguments.rate, arguments.size,
        tuple(arguments.start or ["noise"]), arguments.restarts or 0, arguments.until_flat, arguments.digital,
        arguments.target_px, arguments.block or "", arguments.sizes, arguments.shapes,
    )  # fmt: skip
    print_patch(optimise.optimise_patch(recipe, settings, Path(settings.out), print_cm=arguments.print_cm or 0))


def train(arguments: Namespace) -> None:
    """Train a detector, or harden one against patches or pixel attacks."""
    settings = parse({"target": arguments.target, "seed": arguments.seed})
    recipe = _recipe(
        arguments, method=arguments.method.lower(), data=tuple(arguments.data), patches=tuple(arguments.patch or ()),
        target=settings.target, seed=settings.seed, target_px=arguments.target_px, model=arguments.model,
        kgat=arguments.kgat, backbone=arguments.backbone, rate=arguments.rate, round_steps=arguments.round_steps,
    )  # fmt: skip
    if folder := importlib.import_module("ad_yolo_ros.learn.train").train(recipe, arguments.out):
        print_training(folder)


def calibrate(arguments: Namespace) -> None:
    """Lower a hardened detector's patch scores until clean pictures seldom raise an alert."""
    sources: Any = [_optional_path(each) for each in arguments.data]
    calibration = importlib.import_module("ad_yolo_ros.learn.calibration")
    folder, result = calibration.calibrate(parse(given(arguments)), sources, arguments.alert_rate)
    print(f"Alerts on {result.images} clean pictures: {result.alerts_before} before, {result.alerts_after} now.")
    print(f"Weights: {folder / 'model.onnx'}")


def table(arguments: Namespace) -> None:
    """Train several methods on one set, and score each under several attacks, as in the KGAT paper's Table 1."""
    from ad_yolo_ros.loop import table

    recipe = _recipe(arguments, method="", data=())
    models = arguments.model or ["" if arguments.weights else "yolov8x" if arguments.preset else "yolo"]
    seeds = [parse({"seed": seed}).seed for seed in arguments.seeds or [0]]
    choices: Any = (models, arguments.method or table.METHODS, seeds, arguments.attacks or table.ATTACKS)
    cells = table.Grid(arguments.images, *(list(dict.fromkeys(each)) for each in choices))
    folder = table.table(Path(arguments.data).expanduser(), cells, recipe, arguments.out)
    print_rows(folder, table.rows_of(read_summary(folder)))


def _recipe(arguments: Namespace, **own: object) -> Any:
    names = ("weights", "steps", "batch", "input_size", "crop", "attack_steps", "preset", "select_on")
    shared = {name: getattr(arguments, name) for name in names}
    budget = parse({"budget": arguments.budget}).budget
    return importlib.import_module("ad_yolo_ros.learn.training").Recipe(**shared, budget=budget, **own)


def knowledge(arguments: Namespace) -> None:
    """Which class is warmer than which in a thermal set, and how stable each order is, as KGAT finds it."""
    from ad_yolo_ros.core.progress import progress
    from ad_yolo_ros.data.knowledge import Knowledge
    from ad_yolo_ros.data.labelled import LabelledSet
    from ad_yolo_ros.score.relations import relations, write_relations

    out = Path(arguments.out).expanduser()
    if out.suffix.lower() not in (".png", ".svg", ".pdf") or out.exists():
        raise UserError(f"--out '{out}' must be a .png, .svg or .pdf file that does not exist yet")
    examples = LabelledSet(Path(arguments.data).expanduser()).split("train")
    found = Knowledge.of(example.load() for example in progress(examples, "reading greys"))
    out.parent.mkdir(parents=True, exist_ok=True)
    write_relations(found, out)
    print_table(relations(found))
    print(f"Picture: {out}")


def export(arguments: Namespace) -> None:
    """Build a TensorRT engine ahead of time, or write weights as ONNX or INT8."""
    from ad_yolo_ros.detect.export import export

    settings, data = parse(given(arguments)), _optional_path(arguments.data)
    for line in export(settings, data, arguments.int8 or settings.precision == "int8", arguments.input_size):
        print(line, flush=True)


def bench(arguments: Namespace) -> None:
    """Measure latency beside a plain Ultralytics node, the live loop, swaps and replay."""
    from ad_yolo_ros.bench.suite import PARTS, bench

    settings = parse(given(arguments))
    job = settings.but(weights=arguments.weights or "")
    print_bench(
        bench(job, _optional_path(arguments.data), arguments.count, arguments.input_size, arguments.only or PARTS)
    )


def doctor(arguments: Namespace) -> None:
    """What this machine has, and what to install for what it lacks."""
    from ad_yolo_ros.loop.doctor import examine

    settings = parse(given(arguments))
    if settings.source_kind not in ("builtin", "airsim"):
        raise UserError(f"--source '{settings.source}' is not airsim://host:port")
    findings = examine(settings)
    print_table([["ok" if each.present else "missing", each.topic, each.text] for each in findings])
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
    path = Path(text).expanduser().absolute() if text else None
    if path and not path.exists():
        raise UserError(f"'{text}' does not exist")
    return path


def _recording(text: str) -> str:
    path = os.path.expanduser(text)
    return str(Path(path).absolute()) if os.path.exists(path) else path  # a URL is no path


def _limits(arguments: Namespace) -> list[gates.Limit]:
    return gates.limits_of(arguments.fail_under, arguments.fail_over)


def _enforce(breach: str) -> None:
    if breach:
        raise UserError(breach)
