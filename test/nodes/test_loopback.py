"""How far a run's topics reach."""

from xml.etree import ElementTree

import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.runner.dds import DDS_SETTINGS, LOCALHOST_ONLY, PROFILE, RANGE, node_environment
from support.tools import ROOT, Command, wait_for

HUMBLE = {"ROS_DISTRO": "humble", LOCALHOST_ONLY: "0"}
JAZZY = {"ROS_DISTRO": "jazzy", RANGE: "SUBNET"}
"""What sourcing each install exports."""
DISCOVERY_GROUP = "239.255.0.1"
TOPIC = {"source": "/cam/image_raw"}


def interfaces(profile):
    (udp,) = (each for each in ElementTree.parse(profile).iterfind(".//{*}transport_descriptor[{*}type='UDPv4']"))
    return [address.text for address in udp.iterfind("{*}interfaceWhiteList/{*}address")]


@pytest.mark.parametrize(
    ("shell", "given", "discovery", "confined"),
    [
        ({}, {}, {RANGE: "LOCALHOST"}, True),
        (JAZZY, {}, {RANGE: "LOCALHOST"}, True),
        (HUMBLE, {}, {LOCALHOST_ONLY: "1"}, True),
        (HUMBLE | {RANGE: "LOCALHOST"}, {}, {LOCALHOST_ONLY: "1"}, True),
        (HUMBLE | {LOCALHOST_ONLY: "1"}, TOPIC, {}, True),
        (JAZZY | {RANGE: "LOCALHOST"}, TOPIC, {}, True),
        (HUMBLE, TOPIC, {}, False),
        (JAZZY, {"lan": True}, {}, False),
        ({RANGE: "SUBNET"}, {}, {}, False),
    ],
)
def test_only_a_topic_or_the_user_takes_a_run_off_loopback(monkeypatch, shell, given, discovery, confined):
    for name in (*DDS_SETTINGS, RANGE, LOCALHOST_ONLY, "ROS_DISTRO"):
        monkeypatch.delenv(name, raising=False)
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    environment = node_environment(parse(given))
    assert {name: environment[name] for name in (RANGE, LOCALHOST_ONLY) if name in environment} == discovery
    assert interfaces(environment[PROFILE]) == ["127.0.0.1"] * confined


def test_the_two_profiles_differ_only_in_their_interfaces():
    confined, lan = (
        [(each.tag, (each.text or "").strip()) for each in ElementTree.parse(ROOT / "config" / name).iter()]
        for name in ("fastdds.xml", "fastdds-lan.xml")
    )
    assert [each for each in confined if not each[0].endswith(("interfaceWhiteList", "address"))] == lan


def test_our_profile_binds_only_loopback(ros, monkeypatch, tmp_path):
    """With discovery off, Jazzy adds no transport of its own, and nothing is sent even if this fails."""
    monkeypatch.delenv(PROFILE)
    monkeypatch.setenv(RANGE, "OFF")
    with Command("run", "tracking_only:=true", "duration_s:=0", "rate_hz:=4", f"out:={tmp_path}") as run:
        names = ("airsim_bridge", "detector", "tracking_controller")
        wait_for(lambda: len(run.children()) > len(names), "the simulator")
        wait_for(lambda: all(len(sockets(run.node(name))) >= 2 for name in names), "the nodes' sockets")
        bound = {each.laddr.ip for process in run.children() for each in sockets(process)}
    assert bound - {DISCOVERY_GROUP} == {"127.0.0.1"}


def sockets(process):
    return (getattr(process, "net_connections", None) or process.connections)()
