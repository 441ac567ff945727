"""What each command does. Imports wait until a command runs, so that none pays for another's."""

from __future__ import annotations

import importlib
from argparse import Namespace
from pathlib import Path

from ad_yolo_ros.cli.arguments import combinations, given
from ad_yolo_ros.cli.printing import print_bench, print_campaign, print_run, print_table
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.settings import SCENARIOS, parse


def demo(arguments: Namespace) -> None:
    """Three short live runs: clean, attacked and defended, and a report that compares them."""
    from ad_yolo_ros.loop.demo import demo

    folder = demo(given(arguments))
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

    source = Path(arguments.source).expanduser()
    if not source.exists():
        raise UserError(f"'{source}' does not exist")
    print_run(replay(parse(given(arguments) | {"source": str(source.absolute())}), controls=not arguments.no_controls))


def campaign(arguments: Namespace) -> None:
    """Closed-loop rounds in lockstep, for each combination of weights, patch and scenario."""
    from ad_yolo_ros.loop.campaign import campaign

    _all_scenarios_by_default(arguments)
    print_campaign(campaign(combinations(arguments), arguments.rounds))


def record(arguments: Namespace) -> None:
    """A labelled data set from a simulator."""
    from ad_yolo_ros.loop.record import record

    _all_scenarios_by_default(arguments)
    print(f"Data set: {record(combinations(arguments), arguments.rounds, arguments.views)}")


def patch(arguments: Namespace) -> None:
    """Optimise a patch that hides the target from a detector."""
    settings = parse(given(arguments))
    if arguments.size not in range(2, 1025):
        raise UserError("--size must be from 2 to 1024")
    if not 0 < arguments.rate <= 1:
        raise UserError("--rate must be above 0 and at most 1")
    optimise = importlib.import_module("ad_yolo_ros.learn.optimise")
    shared = settings.model_dump(
        include={"weights", "target", "target_box", "seed", "patch_ratio", "locator_weights", "frames", "topic"}
    )
    recipe = optimise.PatchRecipe(
        data=arguments.data,
        steps=arguments.steps,
        batch=arguments.batch,
        size=arguments.size,
        start=arguments.start,
        rate=arguments.rate,
        target_px=arguments.target_px,
        **shared,
    )
    hidden = optimise.optimise_patch(recipe, Path(settings.out))
    print(
        f"Patch: {settings.out}\nIt hid the target in {hidden:.0%} of its last training "
        "views. Measure it with replay or campaign."
    )


def train(arguments: Namespace) -> None:
    """Train a detector, or harden one against patches."""
    settings = parse({"target": arguments.target, "seed": arguments.seed})
    training = importlib.import_module("ad_yolo_ros.learn.train")
    recipe = training.Recipe(
        arguments.method.lower(), arguments.data, arguments.weights, tuple(arguments.patch or ()), settings.target,
        arguments.steps, arguments.batch, settings.seed, arguments.input_size, arguments.crop,
    )  # fmt: skip
    print(f"Weights: {training.train(recipe, arguments.out) / 'model.onnx'} (to train further: model.pt)")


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


def _all_scenarios_by_default(arguments: Namespace) -> None:
    """A real AirSim has one kind of vehicle, and a parameter file may name a scenario."""
    if not (arguments.scenario or arguments.params_file or arguments.vehicle_kind) and arguments.source in (
        None,
        "builtin",
    ):
        arguments.scenario = list(SCENARIOS)
