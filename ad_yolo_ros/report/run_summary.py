"""A run's summary, from its rows and the facts that were noted as it went. A killed run leaves both."""

from __future__ import annotations

import json
from pathlib import Path

from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.core.run_files import NOTES
from ad_yolo_ros.metrics.rows import read_rows
from ad_yolo_ros.metrics.summary import FORMAT, Summary, figures, read_summary
from ad_yolo_ros.report import verdict


def write_notes(folder: Path, notes: Summary) -> None:
    with atomically(folder / NOTES) as partial:
        partial.write_text(json.dumps(notes))


def summarise(folder: Path, notes: Summary) -> Summary:
    """By the definitions of the notes' format, which the rows were scored with."""
    notes = {"threat_named": False} | notes  # format 1 does not say
    found = figures(read_rows(folder), notes["settings"]["distance_m"], notes["threat_named"], notes["format"])
    summary = {"format": notes["format"], **found, **notes}
    return summary | {"verdict": verdict.headline(summary), "cautions": verdict.cautions(summary)}


def summary_of(folder: Path) -> Summary:
    """Of any run folder. Nothing is written."""
    if not (folder / run_files.ROWS).is_file():
        raise UserError(f"'{folder}' is not the folder of a run: it has no frames.csv")
    finished = (folder / run_files.SUMMARY).is_file()
    if not finished and not (folder / NOTES).is_file():
        raise UserError(f"'{folder}' has neither summary.json nor {NOTES}, so its settings are not known")
    try:
        stored = read_summary(folder) if finished else {"format": 1} | json.loads((folder / NOTES).read_text())
        if stored["format"] > FORMAT:
            raise UserError(f"'{folder}' is from a newer ad_yolo_ros; upgrade to read it")
        return stored if finished else summarise(folder, stored)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"the summary of '{folder}' is damaged") from None
