"""Runs jobs in processes of this machine, and outlives the death of one."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from types import ModuleType
from typing import TypeVar

from ad_yolo_ros.core.errors import UserError

MAX_DEATHS = 3
"""In a row, with no job finished between them."""
Job = TypeVar("Job")


def run_jobs(work: Callable[[Job], None], jobs: Sequence[Job], workers: int) -> Generator[Job, None, None]:
    """Yields each job once it is done. A death ends the whole pool, so the jobs under way start again in a new one."""
    waiting, deaths = dict(enumerate(jobs)), 0
    while waiting:
        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(min(workers, len(waiting)), multiprocessing.get_context("spawn"), _start) as pool:
            try:
                with _without_main():
                    futures = {pool.submit(work, job): index for index, job in waiting.items()}
                for future in as_completed(futures):
                    future.result()
                    deaths = 0
                    yield waiting.pop(futures[future])
            except BrokenProcessPool:
                if (deaths := deaths + 1) == MAX_DEATHS:
                    raise UserError(
                        f"a worker died {deaths} times in a row, perhaps for lack of memory; the same command goes on "
                        "from here, and fewer --workers need less"
                    ) from None
            finally:
                # Leaving the block would wait for every job, also after Ctrl-C.
                for worker in set(multiprocessing.active_children()) - others:
                    worker.kill()


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """A new worker would run the caller's script again, with the call that started it."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _start() -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
