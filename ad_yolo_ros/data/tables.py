"""Rows of numbers in a text file, as people and spreadsheets save them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path

from ad_yolo_ros.core.errors import UserError

COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
"""Not a spreadsheet's error, such as #REF!."""


def number_table(path: Path, columns: str) -> Iterator[tuple[int, list[float]]]:
    """Each row's line number and numbers. `columns` names the leading columns, with commas between them.

    Cells are parted by commas, semicolons, bars or white space. Empty rows, comments and the titles
    above the first numbers are passed over; a header that names the columns may reorder them.
    """
    names = columns.split(",")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"'{path}' is not UTF-8 text; save it as UTF-8") from None
    order: list[int] = []
    rows = titles = first_margin = 0
    for number, line in enumerate(lines, start=1):
        margin, cells = _cells(COMMENT.sub("", line))
        if not any(cells):
            continue
        values = [_number(cell) for cell in cells]
        if not rows and sum(map(math.isfinite, values)) <= min(1, len(values) / 2):
            header = [cell.lower() for cell in cells]
            order = [header.index(name) for name in names] if set(names) <= set(header) else order
            titles += 1
            continue
        first_margin = first_margin if rows else margin
        if margin != first_margin:
            raise UserError(
                f"'{path}' line {number}: it starts in another column than the rows above; is a cell empty?"
            )
        if order and len(values) > max(order):
            values = [values[index] for index in order] + [v for index, v in enumerate(values) if index not in order]
        if len(values) < len(names) or not all(map(math.isfinite, values[: len(names)])):
            raise UserError(f"'{path}' line {number}: expected the numbers {columns}, found '{line.strip()[:60]}'")
        rows += 1
        yield number, values
    if titles and not rows:
        raise UserError(f"'{path}' has no rows of the numbers {columns}")


def lines_of(path: Path) -> list[str]:
    """Those that are not empty, without the space around them."""
    lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    return [line.strip() for line in lines if line.strip()]


def _cells(line: str) -> tuple[int, list[str]]:
    """How many empty cells it starts with, and those from there to the last that is not empty."""
    line = re.sub("[\"'\ufeff]", "", line).replace("\u2212", "-").strip()
    if re.search(r"[;|\t]", line):  # where another separator is in use, a comma is a decimal mark
        cells = re.split(r"[;|\t]", line.replace(",", "."))
    else:
        cells = line.split(",") if "," in line else line.split()
    joined = "\n".join(cell.strip() for cell in cells)
    return len(joined) - len(joined.lstrip()), joined.strip().split("\n")


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
