"""Hands the description of a run to `ros2 launch`."""

from __future__ import annotations

import sys
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, LogInfo, OpaqueFunction, Shutdown
from launch.substitutions import TextSubstitution

from ad_yolo_ros.config.settings import Settings, parse
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.metrics.summary import read_summary
from ad_yolo_ros.report.verdict import model_lines
from ad_yolo_ros.runner.description import LOGGER, describe
from ad_yolo_ros.runner.supervisor import GRACE_S

UNSET = "<default>"
"""Some defaults depend on other arguments, and a parameter file must be able to replace any of them."""


def launch_description(file: str, **fixed: str) -> LaunchDescription:
    """`fixed` are the settings that this launch file does not offer."""
    arguments = [
        DeclareLaunchArgument(name, default_value=UNSET, description=f"{field.description} [{field.default}]")
        for name, field in Settings.model_fields.items()
        if name not in fixed
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=_start, args=[file, fixed])])


def _start(context: Any, file: str, fixed: dict[str, str]) -> list[Any]:
    # A launch file that includes this one has arguments of its own, which are no mistakes.
    is_top_level = any(word.endswith(file) for word in sys.argv)
    typed = {word.partition(":=")[0] for word in context.argv} if is_top_level else set()
    given = {
        name: value
        for name, value in context.launch_configurations.items()
        if (name in Settings.model_fields or name in typed) and value != UNSET
    }
    try:
        description = describe(parse(given | fixed, live=True))
    except OSError as error:
        raise UserError(reason(error)) from None
    faults: list[str] = []
    running = set(description.nodes)

    def on_exit(name: str) -> Any:
        def handle(event: Any, context: Any) -> list[Any]:
            running.discard(name)
            if cause := description.node_ended(name, event.returncode, asked_to=context.is_shutdown):
                faults.append(cause)
            actions = [] if context.is_shutdown else [Shutdown(reason=cause or "the run is over")]
            if name == LOGGER and (description.folder / run_files.SUMMARY).exists():
                summary = read_summary(description.folder)
                lines = [summary["verdict"], *model_lines(summary), *summary["cautions"]]
                lines.append(f"Report: {description.folder / 'report.html'}")
                actions = [*(LogInfo(msg=line) for line in lines), *actions]
            if faults and not running:
                raise UserError(faults[0])  # the only way to give ros2 launch a non-zero exit
            return actions

        return handle

    processes = [
        ExecuteProcess(
            cmd=[[TextSubstitution(text=word)] for word in command],
            name=name,
            additional_env=description.environment,
            output="screen",
            sigterm_timeout=str(GRACE_S),
            on_exit=on_exit(name),
        )
        for name, command in description.nodes.items()
    ]
    return [LogInfo(msg=description.banner), *processes]
