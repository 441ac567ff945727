import itertools
import os
import shutil
import signal

import cv2
import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.detect.shared import SharedDetector
from ad_yolo_ros.evaluation import campaign
from ad_yolo_ros.evaluation.workers import run_jobs
from ad_yolo_ros.runner.lockstep import run_round
from support.tools import ROOT, Command, ad_yolo, alive, rows, summary, untimed, wait_for

SHORT = "--scenario", "car-moving", "--duration-s", 2, "--seed", 220, "--patch-start-s", 0.5


def numbers(row):
    return {name: float(cell) if cell.lstrip("-").replace(".", "", 1).isdigit() else cell for name, cell in row.items()}


def test_a_cluster_that_loses_a_worker_gives_the_results_of_one_local_worker(tmp_path):
    from distributed import Client, LocalCluster

    shutil.copy(ROOT / "models/baseline/model.onnx", tmp_path / "mine.onnx")  # the workers' folder is another
    arguments = "campaign", "--weights", "mine.onnx", "--patch", "baseline", "--rounds", 4, *SHORT
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path / "dask")}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        pids = client.run(os.getpid)
        with Command(*arguments, "--scheduler", cluster.scheduler_address, "--out", "cluster", cwd=tmp_path) as run:
            wait_for(lambda: list(tmp_path.glob("cluster/rounds/*/summary.json")), "a round")
            busy = wait_for(lambda: [worker for worker, tasks in client.processing().items() if tasks], "work")
            os.kill(pids[busy[0]], signal.SIGKILL)
            assert run.end() == 0, run.err
    ad_yolo(*arguments, "--workers", 1, "--out", "local", cwd=tmp_path)
    far, near = ([untimed(path) for path in sorted(tmp_path.glob(f"{name}/rounds/*"))] for name in ("cluster", "local"))
    assert len(far) == 4
    for one, other in zip(itertools.chain(*far), itertools.chain(*near), strict=True):
        # Two processes' boxes have differed by 0.05 pixels, once in many runs.
        assert numbers(one) == pytest.approx(numbers(other), abs=0.2)
    far, near = (summary(tmp_path / name) for name in ("cluster", "local"))
    assert far["cautions"] == near["cautions"]
    assert [each["recall"] for each in far["results"]] == [each["recall"] for each in near["results"]]


def workers_of(run):
    return [child for child in run.handle().children() if "--multiprocessing-fork" in child.cmdline()]


def test_a_campaign_outlives_a_killed_worker(tmp_path):
    with Command("campaign", *SHORT, "--duration-s", 1, "--rounds", 3, "--workers", 2, "--out", tmp_path) as run:
        wait_for(lambda: list(tmp_path.glob("rounds/*/frames.csv")), "a round")
        workers_of(run)[0].kill()
        assert run.end() == 0, run.err
    assert [len(rows(path)) for path in tmp_path.glob("rounds/*")] == [10] * 3


def test_workers_that_keep_dying_end_the_work_with_a_reason():
    with pytest.raises(UserError, match="died 3 times"):
        list(run_jobs(os._exit, [1, 1], workers=2))


def test_workers_do_not_outlive_a_killed_campaign(tmp_path):
    with Command("campaign", *SHORT, "--duration-s", 60, "--workers", 2, "--out", tmp_path) as run:
        wait_for(lambda: list(tmp_path.glob("rounds/*/frames.csv")), "a round")
        children = run.children()
        run.process.kill()
        wait_for(lambda: not alive(children), "the workers to go", 30)


@pytest.mark.parametrize(
    ("name", "source", "moment"),
    [("weights", "model.onnx", "between rounds"), ("patch", "patch.png", "within a round")],
)
def test_a_file_that_is_replaced_during_a_campaign_is_not_mixed_in(tmp_path, monkeypatch, name, source, moment):
    path = shutil.copy(ROOT / "models/baseline" / source, tmp_path)
    hooked = "run_round" if moment == "within a round" else "_run_one"
    step = getattr(campaign, hooked)

    def then_replace(*arguments, **options):
        step(*arguments, **options)
        shutil.copy(ROOT / "models/thermal-baseline" / source, path)

    monkeypatch.setattr(campaign, hooked, then_replace)
    settings = parse({name: path, "duration_s": 0.1, "out": str(tmp_path / "out")})
    with pytest.raises(UserError, match=f"{source}' changed during the campaign"):
        campaign.campaign([settings], rounds=2, workers=1)
    assert len(list(tmp_path.glob("out/rounds/*"))) == (moment == "between rounds")
    assert not (tmp_path / "out/summary.json").exists()


def test_a_sweep_is_reported_whole_and_a_missed_limit_fails_the_command(tmp_path):
    sweep = "--patch", "none", "baseline", "--patch-ratio", 0.1, 0.5, "--weights", "baseline", "--rounds", 1
    done = ad_yolo("campaign", *sweep, *SHORT, "--fail-under", 0.9, "--out", tmp_path, check=False)
    clean, small, large = summary(tmp_path)["results"]
    assert (clean["patch"], small["patch_ratio"], large["patch_ratio"]) == ("none", 0.1, 0.5)
    assert clean["ap50"] >= small["ap50"] > large["ap50"]
    assert done.returncode == 1
    assert "under 0.9 (baseline, patch baseline, patch_ratio 0.5" in done.stderr.splitlines()[-1]
    assert "By patch size" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("scenario", "length_m", "collided"),
    [("car-moving", 1, True), ("drone-static", 1, False), ("drone-static", 4.4, True)],
)
def test_a_collision_is_what_the_simulator_reports_or_being_over_the_target(tmp_path, scenario, length_m, collided):
    """It starts 0.6 m from the centre of the target, and stays there."""
    given = {"scenario": scenario, "target_length_m": length_m, "distance_m": 0.3, "drive": False, "duration_s": 0.2}
    result = run_round(parse(given | {"patch": "none"}), tmp_path, report=False)
    assert (result["collided"], "collided" in result["verdict"]) == (collided, collided)
    assert result["closest_approach_m"] == pytest.approx(0.6, abs=0.05)


def boxes(row):
    return [Box(*(float(row[f"{name}_{edge}"]) for edge in ("x1", "y1", "x2", "y2"))) for name in ("truth", "patch")]


@pytest.mark.parametrize(("placement", "right", "share"), [("off-centre", 0.2, 0.3), ("rotated", 0, 0.3 * 1.643)])
def test_a_placed_patch_is_where_it_was_asked_for_and_counts_as_borne(tmp_path, placement, right, share):
    given = {"weights": "baseline", "patch": "grey", "placement": placement, "duration_s": 1, "scenario": "car-moving"}
    assert run_round(parse(given), tmp_path, report=False)["patch_coverage"] == 1
    target, patch = boxes(rows(tmp_path)[-1])
    assert (patch.centre[0] - target.centre[0]) / target.width == pytest.approx(right, abs=0.04)
    assert patch.area / target.area == pytest.approx(share, rel=0.15)


def test_a_decal_is_on_the_vehicle_and_the_clean_pass_sees_the_twin_without_it(tmp_path, monkeypatch):
    seen, detect = [], SharedDetector.__call__
    monkeypatch.setattr(SharedDetector, "__call__", lambda self, image: seen.append(image) or detect(self, image))
    given = {"weights": "baseline", "placement": "decal", "patch_ratio": 0.4, "duration_s": 2, "scenario": "car-moving"}
    result, table = run_round(parse(given), tmp_path, report=False), rows(tmp_path)
    assert (result["locator"], result["clean_recall"], result["patch_coverage"]) == (None, 1, 1)
    assert [row["patched"] for row in table] == ["0"] * 5 + ["1"] * 15
    target, patch = boxes(table[-1])
    assert patch.covered_by(target) > 0.95
    assert cv2.boundingRect(cv2.absdiff(*seen[-2:]).max(axis=2)) == (*patch[:2], patch.width, patch.height)
    assert patch.area / target.area == pytest.approx(0.4, abs=0.1)


def test_lost_predictions_are_those_that_the_defence_costs(tmp_path):
    given = {"weights": "baseline", "patch": "noise", "patch_ratio": 0.5, "defence": "lgs", "duration_s": 1.5}
    for name in ("none", "lgs"):
        result = run_round(parse(given | {"defence": name, "drive": False}), tmp_path / name, report=False)
    pairs = [(a["outcome"], b["outcome"]) for a, b in zip(rows(tmp_path / "none"), rows(tmp_path / "lgs"), strict=True)]
    lost = [after != "detected" for before, after in pairs[5:] if before == "detected"]
    assert (result["lost_predictions"], result["counted"]["lost_predictions"]) == (sum(lost) / len(lost), len(lost))
    assert summary(tmp_path / "none")["lost_predictions"] is None
