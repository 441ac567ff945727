import csv
import shutil

import pytest

from ad_yolo_ros.metrics.rows import Row, RowWriter, read_rows
from ad_yolo_ros.report.html import MAX_PLOTTED, plotted_rows
from support.tools import ad_yolo, rows, summary


@pytest.fixture(scope="module")
def runs(small_set, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, more in (("=clean<b>", []), ("covered", ["--patch", "grey", "--patch-ratio", 1, "--frames", ":10"])):
        ad_yolo("replay", small_set / "images/train", "--weights", "baseline", *more, "--out", folder / name)
    return folder / "=clean<b>", folder / "covered"


def test_compare_lists_the_frames_that_differ_and_keeps_names_as_text(runs, tmp_path):
    ad_yolo("compare", *runs, "--out", tmp_path)
    one, other = ({int(row["frame"]): row["outcome"] for row in rows(run)} for run in runs)
    header, *stretches = csv.reader((tmp_path / "differences.csv").read_text().splitlines())
    listed = [frame for first, last, *_ in stretches for frame in range(int(first), int(last) + 1)]
    assert listed == [frame for frame in one if one[frame] != other.get(frame)]
    assert summary(tmp_path)["differing"] == len(listed) > 2
    assert header[2] == "'=clean<b>"
    page = (tmp_path / "report.html").read_text()
    assert ("=clean<b>" in page, "data:image/jpeg" in page, "patch_ratio" in page) == (False, True, True)


def test_report_rebuilds_a_page_and_leaves_the_figures(runs, tmp_path):
    folder = shutil.copytree(runs[1], tmp_path / "run")
    (folder / "report.html").unlink()
    ad_yolo("report", folder)
    assert summary(folder) == summary(runs[1])
    assert summary(folder)["verdict"] in (folder / "report.html").read_text()
    assert "no frames.csv" in ad_yolo("report", tmp_path, check=False).stderr


def test_one_miss_in_a_long_run_is_plotted_and_a_torn_row_is_left_out(tmp_path):
    writer, count = RowWriter(tmp_path / "frames.csv"), 2 * MAX_PLOTTED + 7
    for frame in range(1, count + 1):
        writer.write(Row(frame, frame, frame, "hidden" if frame == 4001 else "detected"))
    writer.close()
    with (tmp_path / "frames.csv").open("a") as file:
        file.write("6008,6008,60")
    shown = plotted_rows(tmp_path, count)
    assert len(shown) <= MAX_PLOTTED
    assert [row.frame for row in shown if row.outcome == "hidden"] == [4001]
    assert sum(1 for _ in read_rows(tmp_path)) == count
