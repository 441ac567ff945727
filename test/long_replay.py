"""Replays a short and a long bag of raw frames: `make soak`, or `python test/long_replay.py SHORT LONG`.

It prints what it measured, and fails if time grows faster than the frames, or memory or the report grows with them.
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from ad_yolo_ros.detect.identify import CHECK_FRAMES
from support.tools import AD_YOLO, summary

IMAGE, GROWTH, HELD_FRAMES, REPORT_MB = "sensor_msgs/msg/Image", 1.15, 30, 10


def write_bag(path, count):
    """Each picture is held for a second, and shifts a little in every frame, as a model sees equal ones only once."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    pictures = [cv2.resize(cv2.imread(str(each)), (644, 480)) for each in sorted(CHECK_FRAMES.glob("*.jpg"))]
    frames = itertools.cycle([picture[:, n % 4 : 640 + n % 4] for picture in pictures for n in range(HELD_FRAMES)])
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection("/cam", IMAGE, typestore=store)
        for number, frame in zip(range(1, count + 1), frames, strict=False):
            stamp_ns = number * 10**9 // 30
            header = store.types["std_msgs/msg/Header"](
                store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9)), ""
            )
            message = store.types[IMAGE](header, 480, 640, "bgr8", 0, 3 * 640, frame.ravel())
            writer.write(connection, stamp_ns, store.serialize_cdr(message, IMAGE))


def measure(count):
    with tempfile.TemporaryDirectory() as scratch:
        bag, out = Path(scratch, "bag"), Path(scratch, "out")
        write_bag(bag, count)
        os.sync()
        command = [*AD_YOLO, "replay", str(bag), "--weights", "baseline", "--out", str(out)]
        began_s = time.monotonic()
        _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
        took_s = time.monotonic() - began_s
        assert (status, summary(out)["frames"]) == (0, count)
        bag_gb = sum(each.stat().st_size for each in bag.iterdir()) / 1e9
        memory_mb, report_mb = usage.ru_maxrss * 1024 / 1e6, (out / "report.html").stat().st_size / 1e6
    print(f"{count} frames, {bag_gb:.1f} GB: {took_s:.1f} s, at most {memory_mb:.0f} MB, report {report_mb:.1f} MB")
    assert report_mb <= REPORT_MB
    return took_s / count, memory_mb


if __name__ == "__main__":
    short, long = measure(int(sys.argv[1])), measure(int(sys.argv[2]))
    assert all(after <= GROWTH * before for before, after in zip(short, long, strict=True))
