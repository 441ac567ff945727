"""Progress for long work: a bar on a terminal, and a line now and then in a log file."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any], label: str, total: int | None = None, done: int = 0, quiet: bool = False) -> Any:
    if quiet:
        return tqdm(items, disable=True)
    if sys.stderr.isatty():
        return tqdm(items, label, total, initial=done, dynamic_ncols=True)
    return tqdm(
        items, label, total, initial=done, mininterval=30, maxinterval=60, delay=10, bar_format="{l_bar}{r_bar}\n"
    )
