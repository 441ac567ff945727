"""The live loop for a long time, under random swaps and faults: `make soak`, or `python test/soak.py MINUTES`.

It prints what it measured, and fails if a frame lacks its row, a command is out of bounds, a stop takes over 0.5 s
or does not hold, or memory grows over the last two thirds of the run.
"""

import itertools
import math
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from ad_yolo_ros.runner.dds import keep_to_itself, shipped_profile

keep_to_itself()
os.environ.update(shipped_profile())

from geometry_msgs.msg import Twist  # noqa: E402
from sensor_msgs.msg import CameraInfo  # noqa: E402
from std_msgs.msg import String  # noqa: E402

from ad_yolo_ros.data.messages import stamp_ns  # noqa: E402
from support.probe import Probe  # noqa: E402
from support.tools import Command, Simulator, rows, summary, wait_for  # noqa: E402

EVERY_S, STOP_S = 12, 0.5
GROWTH = 0.01
"""The most that memory's trend may add over the last two thirds, as a share. Less is lost in the swaps' own noise."""
NODES = ("airsim_bridge", "patch_attacker", "detector", "tracking_controller", "attack_logger", "watchdog")


class Faults:
    """Each method is one. Those that silence the controller note how long the stop took."""

    def __init__(self, probe, run, simulator, folder, rng):
        self.probe, self.run, self.simulator, self.folder, self.rng = probe, run, simulator, folder, rng
        self.commands, self.stops_s = probe.listen_timed(Twist, "/ad_yolo/cmd_vel"), []
        self.junk = probe.node.create_publisher(String, "/ad_yolo/detections/json", 10)

    def _freeze(self, process, length_s):
        self._time_stop(process.suspend, length_s)
        process.resume()

    def _time_stop(self, fault, length_s):
        """A stop counts only if no command to move follows it."""
        was_moving, began_s = self.commands[-1][1] != Twist(), time.monotonic()
        fault()
        time.sleep(length_s)
        since = [(at_s, command) for at_s, command in self.commands[-500:] if at_s > began_s]
        if was_moving or any(command != Twist() for _, command in since):
            stops = list(itertools.takewhile(lambda heard: heard[1] == Twist(), reversed(since)))
            self.stops_s.append(stops[-1][0] - began_s if stops else math.inf)

    def launcher_is_suspended(self):
        self._freeze(self.run.handle(), self.rng.uniform(0.8, 3))

    def node_hangs(self):
        self._freeze(self.run.node(self.rng.choice(NODES[:4])), self.rng.uniform(0.8, 3))

    def simulator_stalls(self):
        self._freeze(self.simulator.handle(), self.rng.choice([1, 3, 12]))

    def simulator_restarts(self):
        self._time_stop(self.simulator.process.kill, 1)
        self.simulator.end()
        self.simulator = Simulator(port=self.simulator.address[1])

    def swap(self):
        assert self.probe.set("/ad_yolo/detector", "weights", self.rng.choice(["baseline", "ad-yolo-plus"])).successful

    def broken_swap(self):
        (self.folder / "broken.onnx").write_bytes(self.rng.randbytes(999))
        assert not self.probe.set("/ad_yolo/detector", "weights", str(self.folder / "broken.onnx")).successful

    def nonsense(self):
        self.junk.publish(String(data='{"stage": "detector", "stamp_ns": NaN, "size": [0, 0]}'))


def memory_mb(run):
    """By node. The resident size would count each shared-memory segment once for every node that has read it."""
    return {name: run.node(name).memory_full_info().pss / 1e6 for name in NODES}


def growth_mb(samples):
    """What the trend adds from the first (time, size) to the last. Theil and Sen's slope ignores a passing backlog."""
    slopes = [(late - early) / (then - now) for (now, early), (then, late) in itertools.combinations(samples, 2)]
    return statistics.median(slopes) * (samples[-1][0] - samples[0][0])


def soak(minutes, folder):
    rng, done, memory, out = random.Random(0), Counter(), [], folder / "run"
    with Probe() as probe, Simulator() as simulator:
        frames = probe.listen(CameraInfo, "/ad_yolo/camera/camera_info")
        with Command("run", f"source:={simulator.url}", "patch:=baseline", "duration_s:=0", f"out:={out}") as run:
            faults = Faults(probe, run, simulator, folder, rng)
            wait_for(lambda: faults.commands, "commands")
            kinds, end_s = [name for name in vars(Faults) if name[0] != "_"], time.monotonic() + 60 * minutes
            try:
                while time.monotonic() < end_s:
                    time.sleep(EVERY_S / 2)
                    memory.append((time.monotonic(), memory_mb(run)))
                    getattr(faults, kind := rng.choice([*kinds, "swap"]))()
                    done[kind] += 1
                    time.sleep(EVERY_S / 2)
                run.process.terminate()
                run.end()
            finally:
                faults.simulator.__exit__()
    stamps, result, stops = [int(row["stamp_ns"]) for row in rows(out)], summary(out), faults.stops_s
    late = [(at_s, sizes | {"all": sum(sizes.values())}) for at_s, sizes in memory if at_s >= end_s - 40 * minutes]
    usual = {name: statistics.median(sizes[name] for _, sizes in late) for name in late[0][1]}
    growth = {name: growth_mb([(at_s, sizes[name]) for at_s, sizes in late]) for name in usual}
    heard = [each for each in map(stamp_ns, frames) if each <= stamps[-1]]
    print(f"Faults: {dict(done)}")
    print(f"{len(heard)} frames heard, {len(stamps)} rows, {result['dropped']} dropped, {result['gaps']} gaps")
    for name in usual:
        print(f"Memory over the last {minutes * 2 / 3:.0f} minutes, {name}: {usual[name]:.0f} MB, {growth[name]:+.1f}")
    print(f"{len(stops)} stops: median {statistics.median(stops):.2f} s, longest {max(stops):.2f}")
    # A frame that comes while the launcher is suspended is withheld, and has a dropped row.
    known, first = set(heard), stamps.index(heard[0])
    assert heard == [each for each in stamps if each in known]
    assert all(row["outcome"] == "dropped" for row in rows(out)[first:] if int(row["stamp_ns"]) not in known)
    assert [int(row["frame"]) for row in rows(out)] == list(range(1, len(set(stamps)) + 1))
    assert all(abs(each.linear.x) <= 8 and abs(each.angular.z) <= 1 for _, each in faults.commands)
    assert max(stops) <= STOP_S
    assert growth["all"] <= GROWTH * usual["all"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        soak(float(sys.argv[1]), Path(scratch))
