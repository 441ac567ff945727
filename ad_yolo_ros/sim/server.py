"""Serves the built-in world over msgpack-rpc, on loopback only: the protocol has no authentication."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

import cv2
import msgpack

from ad_yolo_ros.config.scene import BUILTIN_FOV_DEG
from ad_yolo_ros.config.source import Scenario
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.limits import MAX_REQUEST_BYTES
from ad_yolo_ros.sim.api import Api
from ad_yolo_ros.sim.render import Renderer
from ad_yolo_ros.sim.world import World

WIDTH, HEIGHT = 640, 480


class _Connection(asyncio.Protocol):
    def __init__(self, world: World) -> None:
        self._world = world
        self._api = Api(world)
        self._requests = msgpack.Unpacker(max_buffer_size=MAX_REQUEST_BYTES)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        try:
            self._requests.feed(data)
            for _, number, name, arguments in self._requests:
                self._answer(number, name, arguments)
        except (ValueError, TypeError, MemoryError, msgpack.UnpackException):
            self._transport.close()

    def _answer(self, number: int, name: str, arguments: list[Any]) -> None:
        self._world.catch_up()
        try:
            result = self._call(name, arguments)
        except Exception as error:  # as in rpclib, whatever a call raises goes back to its caller
            self._send(number, f"rpclib: function '{name}' failed: {error}", None)
            return
        if isinstance(result, asyncio.Future):
            result.add_done_callback(lambda task: self._send(number, None, task.result()))
        else:
            self._send(number, None, result)

    def _call(self, name: str, arguments: list[Any]) -> Any:
        if name.startswith("_") or not hasattr(Api, name):
            raise LookupError("the built-in simulator has no such function")
        method = getattr(self._api, name)
        vehicle = inspect.signature(method).bind(*arguments).arguments.get("vehicle_name", "")
        if vehicle not in ("", self._world.vehicle_name):
            raise LookupError(f"no vehicle '{vehicle}'")
        return method(*arguments)

    def _send(self, number: int, error: str | None, result: Any) -> None:
        if not self._transport.is_closing():
            self._transport.write(msgpack.packb([1, number, error, result]))


def serve(port: int, scenario: Scenario, seed: int, listening: Callable[[int], None]) -> None:
    """Runs until interrupted. Port 0 takes a free one; `listening` is told which."""
    cv2.setNumThreads(1)

    async def run() -> None:
        world = World(Renderer(WIDTH, HEIGHT, BUILTIN_FOV_DEG), scenario, seed)
        try:
            server = await asyncio.get_running_loop().create_server(lambda: _Connection(world), "127.0.0.1", port)
        except OSError as error:
            raise UserError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
        listening(server.sockets[0].getsockname()[1])
        while True:
            world.catch_up()
            await asyncio.sleep(0.02)

    asyncio.run(run())
