"""Rows of numbers in a text file, as people and spreadsheets save them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ad_yolo_ros.core.errors import UserError

COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
"""Not a spreadsheet's error, such as #REF!."""


class Row(NamedTuple):
    line: int
    cells: list[str]
    values: list[float]
    """NaN for a cell that is not a number."""
    text: str


def number_table(path: Path, columns: str) -> Iterator[tuple[int, list[float]]]:
    """Each row's line number and numbers. `columns` names the leading columns, with commas between them."""
    titles, rows = read_table(path)
    if titles and not rows:
        raise UserError(f"'{path}' has no rows of the numbers {columns}")
    return ((row.line, row.values) for row in in_order(path, titles, rows, columns))


def read_table(path: Path) -> tuple[list[list[str]], list[Row]]:
    """The titles above the first numbers, in lower case, and the rows.

    Cells are parted by commas, semicolons, bars or white space. Empty rows and comments are passed over.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"'{path}' is not UTF-8 text; save it as UTF-8") from None
    titles: list[list[str]] = []
    rows: list[Row] = []
    first_margin = 0
    for number, line in enumerate(lines, start=1):
        margin, cells = _cells(COMMENT.sub("", line))
        if not any(cells):
            continue
        row = Row(number, cells, [_number(cell) for cell in cells], line.strip()[:60])
        if not rows and sum(map(math.isfinite, row.values)) <= min(1, len(cells) / 2) and not is_absent(row):
            titles.append([cell.lower() for cell in cells])
            continue
        first_margin = first_margin if rows else margin
        if margin != first_margin:
            raise UserError(
                f"'{path}' line {number}: it starts in another column than the rows above; is a cell empty?"
            )
        rows.append(row)
    return titles, rows


def in_order(path: Path, titles: list[list[str]], rows: list[Row], columns: str) -> Iterator[Row]:
    """Rows that start with the numbers `columns`. A header that names them may have them in any order."""
    names = columns.split(",")
    header = next((title for title in reversed(titles) if set(names) <= set(title)), names)
    leading = [header.index(name) for name in names]
    for row in rows:
        if len(row.values) <= max(leading) or not all(math.isfinite(row.values[index]) for index in leading):
            raise UserError(f"'{path}' line {row.line}: expected the numbers {columns}, found '{row.text}'")
        order = leading + [index for index in range(len(row.cells)) if index not in leading]
        yield row._replace(cells=[row.cells[i] for i in order], values=[row.values[i] for i in order])


def is_absent(row: Row) -> bool:
    return all(cell.lower() == "nan" for cell in row.cells)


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
