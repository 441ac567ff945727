"""Both launch files, run by ROS 2's `launch` where that is installed, and else by a stand-in for it."""

import subprocess
import sys

from support.tools import ROOT, summary

LAUNCHER = f"""
import runpy, sys
sys.path.append({str(ROOT / "test/doubles/ros2")!r})
from launch import LaunchService
file, *words = sys.argv[1:]
service = LaunchService(argv=words)
service.context.launch_configurations.update(word.split(":=") for word in words)
service.include_launch_description(runpy.run_path(file)["generate_launch_description"]())
sys.exit(service.run())
"""


def launch(file, *words, cwd):
    command = [sys.executable, "-c", LAUNCHER, str(ROOT / "launch" / file), *words]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=200)


def test_tracking_attack_runs_the_loop_and_prints_its_verdict(ros, tmp_path):
    done = launch("tracking_attack.launch.py", "weights:=baseline", "duration_s:=2", "out:=run", cwd=tmp_path)
    result = summary(tmp_path / "run")
    assert (done.returncode, result["ended"], result["patch"]) == (0, "finished", "baseline")
    assert result["verdict"] in done.stdout


def test_tracking_starts_no_attacker_and_no_logger_and_a_misspelt_argument_fails(ros, tmp_path):
    done = launch("tracking.launch.py", "duration_s:=1", "out:=run", cwd=tmp_path)
    assert (done.returncode, "patch none" in done.stdout, (tmp_path / "run/frames.csv").exists()) == (0, True, False)
    done = launch("tracking.launch.py", "wieghts:=baseline", cwd=tmp_path)
    assert (done.returncode, "did you mean 'weights'" in done.stdout + done.stderr) == (1, True)
