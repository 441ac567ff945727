"""An executor for a node that must go on with its frames while a service call takes long."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.service import Service


class ServicesAside(SingleThreadedExecutor):
    """Services run on a second thread, and all else where it is taken.

    rclpy's MultiThreadedExecutor would hand each frame to another thread too, and spin meanwhile.
    """

    def __init__(self) -> None:
        super().__init__()
        self._aside = ThreadPoolExecutor(1)
        self._calls: list[tuple[Future[None], Any]] = []

    def spin_once(self, timeout_sec: float | None = None) -> None:
        for call in [call for call in self._calls if call[0].done()]:
            self._calls.remove(call)
            call[1].result()  # raises what the callback raised
        try:
            task, entity, _ = self.wait_for_ready_callbacks(timeout_sec=timeout_sec)
        except TimeoutException:
            return
        if isinstance(entity, Service):
            self._calls.append((self._aside.submit(task), task))
        else:
            task()
            task.result()

    def shutdown(self, timeout_sec: float | None = None) -> Any:
        self._aside.shutdown(wait=True)  # a callback that outlives its node crashes the process
        return super().shutdown(timeout_sec)
