"""`frames.csv`: a row for every camera frame. An empty cell means not known, or not counted."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError

Outcome = Literal["detected", "misclassified", "displaced", "hidden", "no_target", "dropped"]


@dataclass
class Row:
    frame: int
    stamp_ns: int
    time_s: float
    outcome: Outcome = "dropped"
    clean_outcome: Outcome | None = None
    attack_success: bool | None = None
    x1: float | None = None
    y1: float | None = None
    x2: float | None = None
    y2: float | None = None
    score: float | None = None
    truth_x1: float | None = None
    truth_y1: float | None = None
    truth_x2: float | None = None
    truth_y2: float | None = None
    self_graded: bool | None = None
    attacker_on: bool | None = None
    patched: bool | None = None
    patch_x1: float | None = None
    patch_y1: float | None = None
    patch_x2: float | None = None
    patch_y2: float | None = None
    patch_detected: bool | None = None
    false_alert: bool | None = None
    phantom: bool | None = None
    false_positives: int | None = None
    weights: str | None = None
    weights_sha256: str | None = None
    track_state: str | None = None
    track_kept: bool | None = None
    distance_m: float | None = None
    range_estimate_m: float | None = None
    cmd_forward_mps: float | None = None
    cmd_yaw_rps: float | None = None
    camera_north_m: float | None = None
    camera_east_m: float | None = None
    target_north_m: float | None = None
    target_east_m: float | None = None
    source_ms: float | None = None
    attacker_ms: float | None = None
    detector_ms: float | None = None
    controller_ms: float | None = None
    latency_ms: float | None = None
    lost_prediction: bool | None = None
    collided: bool | None = None
    gap_s: float | None = None
    lost_to_defence: bool | None = None
    verified: bool | None = None
    certified: bool | None = None
    misclassified_as: str | None = None

    @property
    def in_view(self) -> bool:
        return self.outcome not in ("no_target", "dropped")


COLUMNS = [field.name for field in fields(Row)]
_READER = TypeAdapter(Row)


def as_cell(value: object) -> object:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, float):
        return round(value, 4)
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


class RowWriter:
    """Each row reaches the file whole, as it is written, or not at all."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("xb", buffering=0)
        self._put(COLUMNS)

    def write(self, row: Row) -> None:
        self._put([as_cell(getattr(row, name)) for name in COLUMNS])

    def close(self) -> None:
        self._file.close()

    def _put(self, cells: Sequence[object]) -> None:
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
        rest, start = line.getvalue().encode(errors="replace"), self._file.tell()
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._file.truncate(self._file.seek(start))
            raise OSError(error.errno, error.strerror, str(self._path)) from None


def read_rows(folder: Path) -> Iterator[Row]:
    """A last line with no end was cut off by a power failure, and is left out."""
    with (folder / run_files.ROWS).open(newline="", encoding="utf-8-sig", errors="replace") as file:
        reader = csv.DictReader(line for line in file if line.endswith(("\n", "\r")))
        try:
            for cells in reader:
                yield _READER.validate_python({name: cell for name, cell in cells.items() if cell})
        except (ValidationError, csv.Error):
            raise UserError(f"'{file.name}' line {reader.line_num} is not a row that a run writes") from None
