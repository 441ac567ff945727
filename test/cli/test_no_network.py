"""strace sees what Python's own hooks cannot: the runtimes' native code, and every child process."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.tools import AD_YOLO, ROOT, need

# Unset, so that the product's own switches are tested. CI alone would silence OpenVINO.
INHERITED = ("CI", "NNCF_", "OPENVINO_", "ORT_", "YOLO_", "ULTRALYTICS_", "ROS_AUTOMATIC", "ROS_LOCALHOST", "FASTRTPS_")


def destinations(command, folder):
    """Every address and port that the command or its children connected or sent to."""
    need(shutil.which("strace"), "strace")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(INHERITED) and "proxy" not in k.lower()}
    environment |= {"HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-s",
        "0",
        "-o",
        folder / "calls",
    ]
    done = subprocess.run(
        [*trace, *map(str, command)], env=environment, cwd=folder, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    pattern = r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    return {(address, int(port)) for port, address in re.findall(pattern, (folder / "calls").read_text())}


def outside(found):
    return {(address, port) for address, port in found if port == 53 or not ipaddress.ip_address(address).is_loopback}


def test_the_watch_sees_a_child_processs_connection(tmp_path):
    child = "import socket; s = socket.create_server(('127.0.0.9', 0)); socket.create_connection(s.getsockname())"
    found = destinations(
        [sys.executable, "-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"], tmp_path
    )
    assert {address for address, _ in found} == {"127.0.0.9"}


def test_a_live_run_stays_on_loopback(ros, tmp_path):
    found = destinations([*AD_YOLO, "run", "duration_s:=1"], tmp_path)
    assert found
    assert outside(found) == set()


@pytest.mark.parametrize(
    "arguments",
    [
        "replay {data}/images/val --runtime onnxruntime --weights {root}/models/baseline/model.pt",
        "train --method ad-yolo-plus --weights baseline --patch noise --data {data} --steps 1 --out new",
        "patch --weights baseline --data {data}/images/val --steps 1 --out new.png",
        "export --weights baseline --int8 --data {data}/images/val",
        "doctor",
    ],
)
def test_offline_work_opens_no_connection(small_set, tmp_path, arguments):
    assert (
        destinations([*AD_YOLO, *(word.format(data=small_set, root=ROOT) for word in arguments.split())], tmp_path)
        == set()
    )
