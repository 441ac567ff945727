"""A msgpack-rpc connection that threads can share. Replies may overtake each other."""

from __future__ import annotations

import contextlib
import itertools
import socket
import threading
from concurrent import futures
from typing import Any

import msgpack

from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.limits import MAX_REPLY_BYTES, MAX_RPC_ITEMS


class SimulatorLost(UserError):
    """The simulator is not there, has gone or does not answer."""


class CallRefused(UserError):
    """The simulator answered with an error."""


class Rpc:
    def __init__(self, address: tuple[str, int], timeout_s: float = 10.0) -> None:
        self._name = f"airsim://{address[0]}:{address[1]}"
        self._timeout_s = timeout_s
        try:
            self._socket = socket.create_connection(address, timeout=3)
        except OSError as error:
            raise SimulatorLost(
                f"no simulator at {self._name} ({error.strerror or error}); start AirSim or ad-yolo sim"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._numbers = itertools.count()
        self._sending = threading.Lock()
        self._waiting: dict[int, futures.Future[tuple[Any, Any]]] = {}
        self._fault = ""
        threading.Thread(target=self._read, daemon=True).start()

    def call(self, name: str, *arguments: Any, extra_s: float = 0.0) -> Any:
        reply: futures.Future[tuple[Any, Any]] = futures.Future()
        number = next(self._numbers) % 2**32
        self._waiting[number] = reply
        try:
            self._write([0, number, name, arguments])
            error, result = reply.result(self._timeout_s + extra_s)
        except futures.TimeoutError:
            raise SimulatorLost(f"{self._name} did not answer {name} in {self._timeout_s + extra_s:.0f} s") from None
        finally:
            self._waiting.pop(number, None)
        if error is not None:
            raise CallRefused(f"{self._name} refused {name}: {' '.join(str(error).split())}")
        return result

    def send(self, name: str, *arguments: Any) -> None:
        """Does not wait: a motion call is answered only when the motion ends."""
        self._write([0, next(self._numbers) % 2**32, name, arguments])

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _write(self, request: list[Any]) -> None:
        try:
            if self._fault:
                raise OSError(self._fault)
            with self._sending:
                self._socket.sendall(msgpack.packb(request))
        except OSError as error:
            raise SimulatorLost(f"lost {self._name}: {one_line(error)}") from None

    def _read(self) -> None:
        replies = msgpack.Unpacker(
            max_buffer_size=MAX_REPLY_BYTES, max_array_len=MAX_RPC_ITEMS, max_map_len=MAX_RPC_ITEMS
        )
        try:
            while True:
                try:
                    data = self._socket.recv(1 << 20)
                except TimeoutError:
                    continue
                if not data:
                    raise OSError("it closed the connection")
                replies.feed(data)
                for _, number, error, result in replies:
                    if reply := self._waiting.pop(number, None):
                        reply.set_result((error, result))
        except OSError as error:
            self._fault = one_line(error)
        except (ValueError, TypeError, MemoryError, msgpack.UnpackException):
            self._fault = f"it does not speak msgpack-rpc, or sent a reply of over {MAX_REPLY_BYTES >> 20} MiB"
        for reply in list(self._waiting.values()):
            reply.set_exception(SimulatorLost(f"lost {self._name}: {self._fault}"))
