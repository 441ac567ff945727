"""`format-1-run` is a round of release 0.1.0. Its patch came on at 7.5 s and slid off: of the 22 frames from then on,
16 bore it. The target was found in 10 of those, and in the other 6. It was kept in 16 of the 20 frames from 8 s on.
"""

import json
import shutil
from pathlib import Path

import pytest

from ad_yolo_ros.cli.main import main
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.metrics.summary import RATES
from ad_yolo_ros.runner.lockstep import run_round
from support.tools import summary

STORED = Path(__file__).with_name("format-1-run")


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(STORED, tmp_path / "old")


@pytest.mark.parametrize("killed", [False, True])
def test_report_keeps_the_figures_of_an_old_run_and_names_its_format(old, killed, capsys):
    if killed:
        stored = summary(old)
        names = list(stored)
        notes = {name: stored[name] for name in names[names.index("driver") : names.index("versions") + 1]}
        (old / "running.json").write_text(json.dumps(notes))
        (old / "summary.json").unlink()
    assert main(["report", str(old)]) == 0
    assert [summary(old)[name] for name in ("format", "recall", "track_kept")] == [1, 10 / 16, 16 / 20]
    assert [summary(old).get(name) for name in RATES] == pytest.approx([summary(STORED).get(name) for name in RATES])
    assert "format 1" in capsys.readouterr().out
    assert "format 1" in (old / "report.html").read_text()


def test_compare_gives_each_definition_a_column_of_its_own(old, tmp_path, capsys):
    new = run_round(parse({"patch": "grey", "duration_s": 1}), tmp_path / "new", report=False)
    assert main(["compare", str(old), str(tmp_path / "new"), "--out", str(tmp_path / "both")]) == 0
    columns = ("format", "recall", "recall_format_1", "track_kept", "track_kept_format_1")
    assert [[each[name] for name in columns] for each in summary(tmp_path / "both")["results"]] == [
        [1, None, 10 / 16, None, 16 / 20],
        [2, new["recall"], None, None, None],
    ]
    heading, first, *_ = capsys.readouterr().out.splitlines()
    assert first.index("0.625") == heading.index("recall format 1")
    assert "Recall, format 1" in (tmp_path / "both/report.html").read_text()


def test_a_comparison_of_old_runs_is_of_their_format(old, tmp_path):
    assert main(["compare", str(old), str(STORED), "--out", str(tmp_path / "both")]) == 0
    assert (summary(tmp_path / "both")["format"], summary(tmp_path / "both")["results"][0]["recall"]) == (1, 10 / 16)
