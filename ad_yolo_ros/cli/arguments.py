"""Flags made from the settings' declarations, and `name:=value` as ROS users type it."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from ad_yolo_ros.config.detector import rows_and_columns
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import UserError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see {self.prog} --help")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def whole(text: str) -> int:
    return 0 if text == "0" else count(text)


def span(text: str) -> tuple[int, int]:
    low, _, high = text.partition(":")
    return count(low), count(high)


def share(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not above 0 and at most 1")
    return float(text)


def add_gate(parser: Parser, figures: Sequence[str]) -> None:
    def limit(text: str) -> tuple[str, float]:
        name, _, number = text.replace(":=", "=").rpartition("=")
        name = name.strip().lower().replace("-", "_") or "recall"
        if name not in figures or not math.isfinite(float(number)):
            raise argparse.ArgumentTypeError(f"'{text}' is not FIGURE=NUMBER, with one of {', '.join(figures)}")
        return name, float(number)

    for word in ("under", "over"):
        meaning = f"FIGURE=NUMBER: exit with 1 if any result is {word} it or unmeasured. A bare number is for recall."
        parser.add_argument(f"--fail-{word}", type=limit, default=[], action="extend", nargs="+", help=meaning)


def input_size(text: str) -> tuple[int, int]:
    """From WIDTHxHEIGHT to rows, columns."""
    try:
        return rows_and_columns(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_settings(parser: Parser, names: Iterable[str], several: Sequence[str] = ()) -> None:
    for name in names:
        field = Settings.model_fields[name]
        default = "" if field.default in ("", "none") else f" [{field.default}]"
        options: dict[str, Any] = {"nargs": "?", "const": "true"} if field.annotation is bool else {}
        if name in several:
            options = {"action": "extend", "nargs": "+"}
        parser.add_argument(f"--{name.replace('_', '-')}", help=f"{field.description}{default}", metavar="X", **options)


def as_flags(arguments: Sequence[str]) -> list[str]:
    """Rewrites each `name:=value` as `--name=value`."""
    flags = []
    for argument in arguments:
        name, marker, value = argument.partition(":=")
        flags.append(f"--{name.replace('_', '-')}={value}" if marker and name.isidentifier() else argument)
    return flags


def given(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        name: value for name, value in vars(arguments).items() if name in Settings.model_fields and value is not None
    }
