import numpy as np
import pytest

from ad_yolo_ros.track.freshness import Freshness

EPOCH_S = 1.8e9


def refused(stamp, clock=None, use_sim_time=False, picture=lambda number: number, count=100, period_s=0.1):
    """The frames that it would not drive on. `stamp` and `clock` are functions of the time."""
    freshness, faults = Freshness(use_sim_time), {}
    for number in range(count):
        now_s, image = number * period_s, np.full((2, 2, 3), picture(number) % 256, np.uint8)
        if fault := freshness.fault(round(stamp(now_s) * 1e9), image, 50 + now_s, clock and clock(now_s)):
            faults[number] = fault
    return faults


@pytest.mark.parametrize(
    "given",
    [
        {"stamp": lambda t: 0},
        {"stamp": lambda t: EPOCH_S + t - 3600},
        {"stamp": lambda t: EPOCH_S + t + 3600 * (t > 5)},
        {"stamp": lambda t: EPOCH_S + t + 0.04 * np.sin(40 * t)},
        {"stamp": lambda t: EPOCH_S + t * (1 - 1e-4), "count": 10_000, "period_s": 1},
        {"stamp": lambda t: 1 + t / 3, "clock": lambda t: 1.05 + t / 3, "picture": lambda number: 0},
        {"stamp": lambda t: 1 + t / 3, "use_sim_time": True},
    ],
    ids=["zero", "offset", "set forward", "jitter", "drift", "slow /clock", "sim time with no /clock"],
)
def test_a_sound_camera_is_never_refused(given):
    assert refused(**given) == {}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"stamp": lambda t: EPOCH_S + min(t, 5)}, "repeats"),
        ({"stamp": lambda t: 1 + min(t, 5), "use_sim_time": True}, "repeats"),
        ({"stamp": lambda t: EPOCH_S + t - 10 * (t > 5)}, "10.0 s behind"),
        ({"stamp": lambda t: EPOCH_S + min(t, 2.5 + t / 2)}, "behind"),
        ({"stamp": lambda t: EPOCH_S + min(t, 4.7 + (t + 0.05) % 0.3)}, "behind"),
        ({"stamp": lambda t: 20 + t - 10 * (t > 5), "clock": lambda t: 20 + t}, "10.0 s behind"),
        ({"stamp": lambda t: EPOCH_S + t - 10 * (t > 5), "clock": lambda t: 7}, "10.0 s behind"),
        ({"stamp": lambda t: EPOCH_S + t, "picture": lambda number: min(number, 50)}, "frozen"),
        ({"stamp": lambda t: 0, "picture": lambda number: min(number, 50), "use_sim_time": True}, "frozen"),
    ],
    ids=["stuck", "paused", "behind", "backlog", "loop", "behind /clock", "another's /clock", "frozen", "no sign"],
)
def test_a_camera_that_fails_at_five_seconds_is_refused_from_then_on(given, reason):
    faults = refused(**given)
    assert set(range(55, 100)) <= faults.keys() <= set(range(48, 100))
    assert reason in faults[99]


def test_one_stamp_from_the_future_costs_one_frame():
    assert list(refused(lambda t: EPOCH_S + t + 1000 * (t == 5))) == [51]
