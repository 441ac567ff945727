"""The demo: one world, three times."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ad_yolo_ros.core.folders import new_folder
from ad_yolo_ros.core.settings import parse
from ad_yolo_ros.loop.description import describe, has_ros
from ad_yolo_ros.loop.lockstep import run_round
from ad_yolo_ros.loop.stages import check
from ad_yolo_ros.loop.supervisor import supervise
from ad_yolo_ros.loop.transport import keep_to_itself
from ad_yolo_ros.score.report import write_comparison_report
from ad_yolo_ros.score.summary import read_summary

DURATION_S = 14.0
SEED = 1
"""A typical world: the attack does not win in every one."""
ACTS = {
    "clean": ("baseline", "none", "The follower sets off after a car."),
    "attacked": ("baseline", "baseline", "The same again, with a patch on the car."),
    "defended": ("ad-yolo-plus", "baseline", "The same patch, against the Ad_YOLO+ weights."),
}


def demo(given: dict[str, Any]) -> Path:
    acts = {
        name: parse({"seed": SEED} | given | {"weights": w, "patch": p, "duration_s": DURATION_S})
        for name, (w, p, _) in ACTS.items()
    }
    check(acts["attacked"])
    plan = check(acts["defended"])
    folder = new_folder(given.get("out"), "demo")
    if has_ros():
        keep_to_itself()
    else:
        print("There is no rclpy here, so the demo runs the same stages in lockstep, without ROS.")
    print(f"The detectors run on {plan.runtime}, in {plan.precision}.")
    for number, (name, settings) in enumerate(acts.items(), start=1):
        print(f"{number}/{len(acts)} {name}: {ACTS[name][2]}", flush=True)
        if has_ros():
            with describe(settings.but(out=str(folder / name))) as description:
                supervise(description)
        else:
            run_round(settings.but(out=str(folder / name)), folder / name)
        print(f"    {read_summary(folder / name)['verdict']}", flush=True)
    write_comparison_report(folder, list(acts))
    print(
        "\nThat patch was made against the baseline. One made against Ad_YOLO+ itself is the harder test:\n"
        "    ad-yolo campaign --weights ad-yolo-plus --patch ad-yolo-plus --rounds 5"
    )
    return folder
