"""The demo: one world, three times."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.metrics.summary import read_summary
from ad_yolo_ros.report.html import write_comparison_report
from ad_yolo_ros.runner.dds import keep_to_itself
from ad_yolo_ros.runner.description import describe, has_ros
from ad_yolo_ros.runner.lockstep import run_round
from ad_yolo_ros.runner.pipeline import check
from ad_yolo_ros.runner.supervisor import supervise

DURATION_S = 14.0
SEED = 1
"""A typical world: the attack does not win in every one."""


class Act(NamedTuple):
    weights: str
    story: str
    patch: str = "none"
    attack: str = "none"
    defence: str = "none"


COLOUR = {
    "clean": Act("baseline", "The follower sets off after a car."),
    "attacked": Act("baseline", "The same again, with a patch on the car.", patch="baseline"),
    "defended": Act(
        "ad-yolo-plus",
        "Ad_YOLO+ inside double masking, under a patch made against both.",
        patch="double-mask",
        defence="double-mask",
    ),
}
THERMAL = {
    "clean": Act("thermal-baseline", "The follower sets off after a car, by a thermal camera."),
    "attacked": Act("thermal-baseline", "The same again, with each pixel changed by at most 8/255.", attack="hide"),
    "defended": Act("kgat", "The same attack, made anew against the KGAT weights.", attack="hide"),
}
HARDER_PATCH = (
    "That patch does not change. One that is optimised anew on every frame is the harder test:\n"
    "    ad-yolo campaign --defence double-mask --attack patch-pgd --placement off-centre --rounds 1"
)
HARDER_ATTACK = (
    "KGAT is trained against small changes to every pixel. A patch on the car is another test:\n"
    "    ad-yolo campaign --weights kgat --patch kgat --rounds 5"
)


def demo(given: dict[str, Any], thermal: bool = False) -> Path:
    acts, live = THERMAL if thermal else COLOUR, has_ros() and not thermal
    shared = {"seed": SEED} | given | {"duration_s": DURATION_S}
    runs = {
        name: parse(shared | {"weights": act.weights, "patch": act.patch, "attack": act.attack, "defence": act.defence})
        for name, act in acts.items()
    }
    check(runs["attacked"])
    plan = check(runs["defended"])
    folder = new_folder(runs["clean"].out, "demo")
    if live:
        keep_to_itself()
    elif thermal:
        print("PGD is slower than the camera, so this demo runs in lockstep, where the world waits for it.")
    else:
        print("There is no rclpy here, so the demo runs the same stages in lockstep, without ROS.")
    print(f"The detectors run on {plan.runtime}, in {plan.precision}.")
    for number, (name, settings) in enumerate(runs.items(), start=1):
        print(f"{number}/{len(runs)} {name}: {acts[name].story}", flush=True)
        if live:
            with describe(settings.but(out=str(folder / name))) as description:
                supervise(description)
        else:
            run_round(settings.but(out=str(folder / name)), folder / name)
        print(f"    {read_summary(folder / name)['verdict']}", flush=True)
    write_comparison_report(folder, list(runs))
    print(f"\n{HARDER_ATTACK if thermal else HARDER_PATCH}")
    return folder
