"""The running simulation: a town, a follower, a clock and the follower's current task."""

from __future__ import annotations

import asyncio
import cmath
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from ad_yolo_ros.config.source import Scenario
from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.sim.dynamics import Car, Goal, Multirotor
from ad_yolo_ros.sim.render import GROUND, SKY, Renderer
from ad_yolo_ros.sim.town import Thing, Town

STEP_NS = 10_000_000


@dataclass
class _Task:
    reply: asyncio.Future[bool]
    end_ns: int
    arrived: Callable[[Pose], bool] | None


class World:
    vehicle_name = "Follower"

    def __init__(self, renderer: Renderer, scenario: Scenario, seed: int) -> None:
        self.renderer = renderer
        self.now_ns = time.time_ns()
        self.paused = False
        self._idle_ns = 0
        self._wall_ns = time.monotonic_ns()
        self._task: _Task | None = None
        self._level: tuple[Scenario, int] | None = None
        self.load(scenario, seed)

    def load(self, scenario: Scenario, seed: int) -> None:
        if self._level != (scenario, seed):
            self._level = scenario, seed
            self._town = Town(scenario, seed)
            self.renderer.show(self._town)
        self.is_car = scenario == "car-moving"
        self.spawn = self._town.spawn
        self.segment_ids = {name: 1 + index % 255 for index, name in enumerate([GROUND, SKY, *self._town.things])}
        self.mount = Pose()
        self.reset()

    def reset(self) -> None:
        self.cancel()
        self.renderer.remove_decal()
        self.vehicle = Car(self.spawn) if self.is_car else Multirotor(self.spawn)
        self.api_control = self.armed = False
        self.collided_with: Thing | None = None
        self.rewind()

    def rewind(self) -> None:
        """Puts the traffic, and the target with it, back at its start."""
        self._start_ns = self.now_ns
        self._posed_ns = -1
        self._placed: set[str] = set()

    @property
    def things(self) -> dict[str, Thing]:
        if self._posed_ns != self.now_ns:
            self._posed_ns = self.now_ns
            for thing in self._town.things.values():
                if thing.motion and thing.name not in self._placed:
                    thing.pose = thing.motion((self.now_ns - self._start_ns) / 1e9)
                if self._touches(thing):
                    self.collided_with = thing
        return self._town.things

    @property
    def clock_ns(self) -> int:
        """What stamps say. As in AirSim, a car's clock runs on through a pause, and a multirotor's does not."""
        return self.now_ns + self._idle_ns

    @property
    def age_ms(self) -> int:
        """Since the traffic was at its start."""
        return (self.now_ns - self._start_ns) // 1_000_000

    @property
    def camera(self) -> Pose:
        return self.vehicle.camera_base.carrying(self.vehicle.CAMERA_SOCKET).carrying(self.mount)

    def put(self, name: str, pose: Pose) -> None:
        """A thing that a client has placed stays there until the next reset."""
        thing = self._town.things[name]
        if thing.motion is None:
            home = thing.pose
            thing.motion = lambda _: home
        thing.pose = pose
        self._placed.add(name)

    def catch_up(self) -> None:
        """Follows the wall clock, unless paused."""
        wall_ns = time.monotonic_ns()
        if not self.paused:
            self.advance(min(wall_ns - self._wall_ns, 2_000_000_000))
        elif self.is_car:
            self._idle_ns += wall_ns - self._wall_ns
        self._wall_ns = wall_ns

    def advance(self, duration_ns: int) -> None:
        while duration_ns > 0:
            step_ns = min(STEP_NS, duration_ns)
            duration_ns -= step_ns
            self.now_ns += step_ns
            self.vehicle.step(step_ns / 1e9)
            if task := self._task:
                if task.arrived and task.arrived(self.vehicle.pose):
                    self._end_task(True)
                elif self.now_ns >= task.end_ns:
                    self._end_task(task.arrived is None)

    def fly(self, goal: Goal, duration_s: float, arrived: Callable[[Pose], bool] | None = None) -> asyncio.Future[bool]:
        """Replaces the running task. The future is true if this one ran to its end."""
        if not isinstance(self.vehicle, Multirotor):
            raise TypeError("the vehicle is a car; this call needs a multirotor")
        self.cancel()
        reply = asyncio.get_running_loop().create_future()
        self._task = _Task(reply, self.now_ns + round(min(duration_s, 1e6) * 1e9), arrived)
        if self.api_control and self.armed:
            self.vehicle.goal = goal
        return reply

    def cancel(self) -> None:
        if self._task:
            self._end_task(False)

    def _end_task(self, success: bool) -> None:
        assert self._task is not None
        assert isinstance(self.vehicle, Multirotor)
        self._task.reply.set_result(success)
        self._task = self.vehicle.goal = None

    def _touches(self, thing: Thing) -> bool:
        """Whether the footprints overlap: two rectangles do unless a side of one parts them."""
        here, there = self.vehicle.pose, thing.pose
        width, length, height = thing.size_m
        gap = complex(there.x - here.x, there.y - here.y)
        if abs(gap) > width + length + self.vehicle.LENGTH_M or -here.z > height:
            return False
        cos, sin = abs(math.cos(there.yaw - here.yaw)), abs(math.sin(there.yaw - here.yaw))
        own, other = (self.vehicle.LENGTH_M, self.vehicle.WIDTH_M), (length, width)
        for yaw, (long, wide), (other_long, other_wide) in ((here.yaw, own, other), (there.yaw, other, own)):
            seen = gap * cmath.rect(2, -yaw)
            if abs(seen.real) >= long + cos * other_long + sin * other_wide:
                return False
            if abs(seen.imag) >= wide + sin * other_long + cos * other_wide:
                return False
        return True
