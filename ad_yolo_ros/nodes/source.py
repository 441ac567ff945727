"""What the three sources share: numbering and publishing frames, and the gate."""

from __future__ import annotations

import contextlib
import threading
import time

from geometry_msgs.msg import TwistStamped
from rclpy.duration import Duration
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import String, UInt32

from ad_yolo_ros.attacks.patch.files import decal_of
from ad_yolo_ros.core import topics
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import STOP, Frame, Shot
from ad_yolo_ros.core.records import SourceRecord, TruthRecord, to_json
from ad_yolo_ros.data import messages
from ad_yolo_ros.nodes import convert
from ad_yolo_ros.nodes.base import EVERY, LATCHED, NEWEST, RECENT, StageNode, launcher, stopping
from ad_yolo_ros.nodes.cmd_vel import CmdVel
from ad_yolo_ros.track.clearance import check_distance, check_geometry
from ad_yolo_ros.track.gate import TIMEOUT_S, Gate

MUST_BE_READY = {"patch_attacker", "detector", "tracking_controller"}
START_S = 120.0
GATE_TICK_S, GAP_S = 0.05, 0.5
STOP_REPEAT_S = 0.1


class SourceNode(StageNode):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        check_distance(self.settings)
        check_geometry(self.settings)
        self.everyone_ready = threading.Event()
        self.over = self._had_intrinsics = False
        self._awaited = {name, *MUST_BE_READY} - ({"patch_attacker"} if self.settings.tracking_only else set())
        self._count, self._last_s, self._fresh_s, self._said_s = 0, 0.0, 0.0, 0.0
        self._first_ns: int | None = None
        self._images = self.create_publisher(Image, topics.CAMERA, RECENT)
        self._infos = self.create_publisher(CameraInfo, topics.CAMERA_INFO, RECENT)
        self._truth = self.create_publisher(String, topics.TRUTH, EVERY)
        self._finished = self.create_publisher(UInt32, topics.FINISHED, LATCHED)
        self.subscribe(String, topics.READY, self._on_ready, LATCHED)
        logger = ("attack_logger",)
        self._twins = None
        listeners = {
            self._images: ("patch_attacker", *logger),
            self._infos: ("tracking_controller",),
            self._truth: logger,
        }
        if self.settings.tracking_only:
            listeners = {self._images: ("detector",), self._infos: ("tracking_controller",)}
        elif decal_of(self.settings) is not None:
            self._twins = self.create_publisher(Image, topics.CLEAN_TWIN, RECENT)
            listeners |= {self._images: ("patch_attacker",), self._twins: logger}

        self._gate = Gate(self.settings)
        self._stopped_s = 0.0
        self._cmd_vel = None
        self.subscribe(TwistStamped, topics.CMD_REQUEST, self._on_request, NEWEST)
        if self.settings.drive and self.settings.source_kind != "file":
            self._cmd_vel = CmdVel(self)
            listeners |= {self._cmd_vel.publisher: ("watchdog",)} if self.settings.drives_outside else {}
        self.create_timer(GATE_TICK_S, self.watch)
        self.say_ready(listeners)
        self.create_timer(START_S, self._check_started)

    def wait_for_everyone(self) -> None:
        while not self.everyone_ready.wait(0.05) and not stopping.is_set():
            pass

    def announce(
        self,
        stamp_ns: int,
        has_truth: bool = False,
        latency_ms: float = 0.0,
        number: int | None = None,
        frame_id: str = topics.OPTICAL_FRAME,
    ) -> bool:
        """Gives a frame its row. In place of one that is past `duration_s`, it ends the run."""
        if self._first_ns is None:
            self._first_ns = stamp_ns
        if 0 < self.settings.duration_s * 1e9 <= stamp_ns - self._first_ns + self.settings.period_ns / 2:
            self.end_run()
        if self.over:
            return False
        self._count, now_s = number or self._count + 1, time.monotonic()
        silent_s, self._last_s = now_s - (self._last_s or now_s), now_s
        gap_s = silent_s if silent_s > max(GAP_S, 3 / self.settings.rate_hz) else None
        self.trace(
            SourceRecord(
                stamp_ns=stamp_ns,
                frame=self._count,
                has_truth=has_truth,
                latency_ms=latency_ms,
                gap_s=gap_s,
                frame_id=frame_id,
            )
        )
        return True

    def publish_shot(
        self, shot: Shot, latency_ms: float = 0.0, number: int | None = None, fault: str | None = None
    ) -> None:
        """A frame with a `fault` must not move a vehicle."""
        stamp_ns, frame_id = shot.frame.stamp_ns, shot.frame_id
        if not self.announce(stamp_ns, shot.truth is not None, latency_ms, number, frame_id):
            return
        if self._cmd_vel and launcher.state != "running":
            fault = f"the launcher is {launcher.state}"
        if fault:
            self._hold(fault)
            if self._cmd_vel:  # were it to see the frame, the controller would take its request for obeyed
                return
        else:
            self._fresh_s, self.trouble = time.monotonic(), ""
            self._gate.saw_frame(stamp_ns, self._fresh_s)
        if shot.intrinsics or self._had_intrinsics:  # or the controller would go on with the last ones
            self._infos.publish(convert.camera_info_message(shot.intrinsics, stamp_ns, frame_id))
            self._had_intrinsics = True
        self._images.publish(convert.image_message(shot.frame, frame_id))
        if self._twins and shot.clean is not None:
            self._twins.publish(convert.image_message(Frame(stamp_ns, shot.clean), frame_id))
        if shot.truth:
            self._truth.publish(String(data=to_json(TruthRecord(stamp_ns=stamp_ns, truth=shot.truth))))

    def end_run(self) -> None:
        if not self.over:
            self.over = True
            self._finished.publish(UInt32(data=self._count))
            self._stop()
            if self.settings.tracking_only:  # there is no logger to end the run
                stopping.set()

    def finish(self) -> None:
        self._stop()
        if self._cmd_vel:
            with contextlib.suppress(TimeoutError):
                self._cmd_vel.publisher.wait_for_all_acked(Duration(seconds=0.5))

    def _hold(self, fault: str) -> None:
        """One stale frame among fresh ones is only skipped."""
        if time.monotonic() - self._fresh_s >= TIMEOUT_S / 2:
            if not self.trouble and time.monotonic() - self._said_s >= 1:
                self._said_s = time.monotonic()
                self.get_logger().warning(f"{'stopping' if self._cmd_vel else 'this would stop a vehicle'}: {fault}")
            self.trouble = fault
            self._gate.hold()

    def _on_ready(self, message: String) -> None:
        self._awaited.discard(message.data)
        if self.count_publishers(self._images.topic_name) > 1 and not self.everyone_ready.is_set():
            raise UserError(f"something else already publishes {self._images.topic_name}; choose another namespace")
        if not self._awaited:
            self.everyone_ready.set()

    def _check_started(self) -> None:
        if self._awaited:
            raise UserError(
                f"{', '.join(sorted(self._awaited))} did not connect in {START_S:.0f} s; "
                "check the ROS discovery settings"
            )

    def _on_request(self, message: TwistStamped) -> None:
        command = self._gate.request(convert.command_of(message.twist), messages.stamp_ns(message), time.monotonic())
        if command and self._cmd_vel and not self.over and launcher.state == "running":
            self._cmd_vel.send(command)

    def watch(self) -> None:
        now_s = time.monotonic()
        if self._gate.timed_out(now_s) and now_s - self._stopped_s >= STOP_REPEAT_S:
            self._stopped_s = now_s
            self._stop()

    def _stop(self) -> None:
        if self._cmd_vel:
            self._cmd_vel.send(STOP)
