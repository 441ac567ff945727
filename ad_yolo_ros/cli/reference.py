"""Writes docs/reference.md from the declarations of commands, settings, topics, files and limits: `make docs`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ad_yolo_ros.cli.main import build_parser
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core import limits, run_files, topics
from ad_yolo_ros.evaluation.campaign import MAX_ROUNDS
from ad_yolo_ros.report.comparison import MAX_RUNS

PAGE = """# Reference

`make docs` writes this page from the code's own declarations.

## Commands

`ros2 launch ad_yolo_ros tracking_attack.launch.py name:=value …` starts the live loop, and `tracking.launch.py` the
nodes for a robot. Bad input gets one line and exit status 1. Ctrl-C stops the vehicle, completes the run folder and
exits with 130. The commands also take [settings](#settings) as flags; `--help` lists which.

{commands}

## Settings

Each is a launch argument (`distance_m:=10`), a flag (`--distance-m 10`), a key of `params_file` (flat, or under
`ros__parameters`) and a read-only parameter of every node. Two parameters can be set while the loop runs: `weights` on
`/ad_yolo/detector`, and `enabled` on `/ad_yolo/patch_attacker`, which switches a patch or attack, but not a decal.

{settings}

## Topics

All are reliable, and relative to the namespace.

{topics}

## Files of a run

[Figures](figures.md) defines their fields.

{files}

## Limits

Past one of these, the input is refused with a line that names it.

{limits}
"""


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _code(value: object) -> str:
    return "" if value == "" else f"`{str(value).lower() if isinstance(value, bool) else value}`"


def _commands() -> Iterator[tuple[str, str, str]]:
    chooser: Any = build_parser()._actions[-1]
    meanings = {field.description for field in Settings.model_fields.values()}
    for name, parser in chooser.choices.items():
        yield f"**`{name}`**", "", parser.description
        for action in parser._actions[1:]:
            if not any((action.help or "").startswith(str(meaning)) for meaning in meanings):
                yield "", _code((action.option_strings or [action.metavar])[0]), action.help


def reference() -> str:
    bounds = {
        "An image or frame": f"{limits.MAX_PIXELS:,} pixels (8192×8192)",
        "An image file; a bag's message or chunk, also once decompressed": f"{limits.MAX_MESSAGE_BYTES >> 20} MiB",
        "A simulator's reply": f"{limits.MAX_REPLY_BYTES >> 20} MiB, and {limits.MAX_RPC_ITEMS:,} items in a list",
        "A request to the built-in simulator": f"{limits.MAX_REQUEST_BYTES >> 20} MiB",
        "A YAML file": f"{limits.MAX_YAML_BYTES >> 20} MiB, {limits.MAX_YAML_DEPTH} levels, and "
        f"{limits.MAX_YAML_VALUES:,} values once aliases are expanded",
        "A campaign": f"{MAX_ROUNDS:,} rounds",
        "A comparison": f"{MAX_RUNS} runs",
    }
    settings = (
        (_code(name), _code(each.default), str(each.description)) for name, each in Settings.model_fields.items()
    )
    return PAGE.format(
        commands=_table(("Command", "Argument", "Meaning"), _commands()),
        settings=_table(("Name", "Default", "Meaning"), settings),
        topics=_table(("Topic", "Type", "Holds"), ((_code(name), *rest) for name, rest in topics.DECLARED.items())),
        files=_table(("File", "Holds"), ((_code(name), holds) for name, holds in run_files.DECLARED.items())),
        limits=_table(("Input", "At most"), bounds.items()),
    )


if __name__ == "__main__":
    print(reference(), end="")
