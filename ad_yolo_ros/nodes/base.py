"""What every node shares: settings as parameters, readiness, diagnostics and a clean way to end."""

from __future__ import annotations

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.subscription import SubscriptionEventCallbacks
from std_msgs.msg import String

from ad_yolo_ros.config.settings import Settings, parse
from ad_yolo_ros.core import topics
from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.core.machine import release_memory
from ad_yolo_ros.core.records import Record, to_json
from ad_yolo_ros.runner.ending import NO_ROOM, note_ending
from ad_yolo_ros.runner.launcher import LAUNCHER_PID, Launcher

# All are reliable: with default DDS settings, best effort loses most camera-sized messages.
NEWEST = QoSProfile(depth=1)
RECENT = QoSProfile(depth=30)
EVERY = QoSProfile(depth=2000)
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
RELEASE_EVERY_S = 5.0

stopping = threading.Event()
launcher = Launcher()


class StageNode(Node):
    executor_kind = SingleThreadedExecutor
    run_folder: tuple[str, Path] | None = None
    """This process's node name and where to leave its fault; known even if the node fails while it is built."""

    def __init__(self, name: str, settable: tuple[str, ...] = ()) -> None:
        super().__init__(name)
        given = {}
        for key, field in Settings.model_fields.items():
            descriptor = ParameterDescriptor(
                description=field.description, read_only=key not in settable, dynamic_typing=True
            )
            own = self.get_parameter(key) if key == "use_sim_time" else self.declare_parameter(key, None, descriptor)
            given[key] = own.value
        self.settings = parse(given, trusted=False)
        StageNode.run_folder = (name, Path(self.settings.out)) if self.settings.out else None
        self._trace = self.create_publisher(String, topics.TRACE, EVERY)
        self._diagnostics = self.create_publisher(DiagnosticArray, topics.DIAGNOSTICS, 10)
        self._frames = self._frames_reported = 0
        self._latency_ms = 0.0
        self._fault: Exception | None = None
        self.trouble = ""
        """Why the vehicle is held, for the diagnostics."""
        self.own_group = MutuallyExclusiveCallbackGroup()
        """Apart from the parameter services, which are in the default group."""
        self.create_timer(1.0, self._report, self.own_group)
        self.create_timer(RELEASE_EVERY_S, release_memory, self.own_group)

    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """Without handlers for QoS events, which the executor would poll before every message.

        All of ours are reliable, so any ordinary subscriber can hear them.
        """
        options["event_callbacks"] = PublisherEventCallbacks(use_default_callbacks=False)
        return super().create_publisher(*arguments, **options)

    def create_timer(self, period_s: float, callback: Callable[[], None], group: Any = None) -> Any:
        """On the steady clock. With sim time, a paused or missing /clock would stop the gate's time-out too."""
        return super().create_timer(period_s, callback, group, Clock(clock_type=ClockType.STEADY_TIME))

    def subscribe(self, kind: Any, topic: str, callback: Any, qos: QoSProfile, group: Any = None) -> None:
        """To a topic that one of our nodes publishes, so likewise."""
        silent = SubscriptionEventCallbacks(use_default_callbacks=False)
        self.create_subscription(kind, topic, callback, qos, callback_group=group, event_callbacks=silent)

    def trace(self, record: Record, first: Any = None) -> None:
        """`first` is a publisher on the control path that sends the same record."""
        self._frames, self._latency_ms = self._frames + 1, record.latency_ms
        message = String(data=to_json(record))
        if first:
            first.publish(message)
        self._trace.publish(message)

    def say_ready(self, listeners: dict[Any, tuple[str, ...]]) -> None:
        """Says so once these nodes are connected to these publishers, so that the first frame reaches everyone."""
        ready = self.create_publisher(String, topics.READY, LATCHED)

        def connected(publisher: Any, names: tuple[str, ...]) -> bool:
            known = [info.node_name for info in self.get_subscriptions_info_by_topic(publisher.topic_name)]
            return set(names) <= set(known) and publisher.get_subscription_count() >= len(names)

        def poll() -> None:
            logged = {} if self.settings.tracking_only else {self._trace: ("attack_logger",)}
            if all(connected(*pair) for pair in (listeners | logged).items()):
                ready.publish(String(data=self.get_name()))
                timer.cancel()

        timer = self.create_timer(0.05, poll)

    def in_background(self, work: Callable[[], None]) -> threading.Thread:
        """A fault in the thread ends the node."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self._fault = error

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def raise_fault(self) -> None:
        if self._fault:
            raise self._fault

    def finish(self) -> None:
        """Called once, however the node ends, while it can still publish."""

    def facts(self) -> dict[str, str]:
        """What this node adds to its diagnostics."""
        return {}

    def _report(self) -> None:
        rate, self._frames_reported = self._frames - self._frames_reported, self._frames
        values = {"frames": self._frames, "fps": rate, "latency_ms": round(self._latency_ms, 1), **self.facts()}
        status = DiagnosticStatus(
            level=DiagnosticStatus.OK if rate and not self.trouble else DiagnosticStatus.WARN,
            name=self.get_fully_qualified_name(),
            message=self.trouble or ("running" if rate else "no frames"),
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)


def spin(build: Callable[[], StageNode]) -> None:
    """Runs a node until it is told to stop, fails, or loses its launcher."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    # Ctrl-Z reaches all of ros2 launch's processes, and a gate that is suspended sends no stop.
    signal.signal(signal.SIGTSTP, signal.SIG_IGN if LAUNCHER_PID in os.environ else lambda *_: stopping.set())
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    cv2.setNumThreads(1)
    # rclpy's own handlers would shut the context down before a stop could be published.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = None
    try:
        node = build()
        executor = node.executor_kind()
        executor.add_node(node)
        try:
            while not stopping.is_set() and launcher.state != "gone":
                executor.spin_once(timeout_sec=0.1)
                node.raise_fault()
        finally:
            stopping.set()
            node.finish()
            executor.shutdown()
    except (UserError, OSError) as error:
        if not StageNode.run_folder:
            sys.exit(reason(error))
        name, folder = StageNode.run_folder
        note_ending(folder, f"{name}: {reason(error)}")  # the launcher prints it
        sys.exit(NO_ROOM if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else 1)
    finally:
        if node:
            node.destroy_node()
        rclpy.try_shutdown()
