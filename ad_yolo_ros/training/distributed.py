"""The processes that `torchrun` starts for one training. Without `torchrun`, a group of one."""

from __future__ import annotations

import contextlib
import datetime
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from ad_yolo_ros.core.errors import UserError, reason

T = TypeVar("T")
PATIENCE = datetime.timedelta(days=1)
"""The others wait while the leader optimises patches or measures. If one dies, `torchrun` ends them all."""


@dataclass(frozen=True)
class ProcessGroup:
    """The leader alone reads and writes the output folder, so machines need no disk in common."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader does the work, and all get its result, or its fault."""
        if self.size == 1:
            return work()
        message: list[Any] = [None, None]
        if self.leads:
            try:
                message[0] = work()
            except (UserError, OSError) as error:
                message[1] = reason(error)
        distributed.broadcast_object_list(message)
        if message[1]:
            raise UserError(message[1])
        result: T = message[0]
        return result

    def gather(self, own: T) -> list[T]:
        """Everyone's, in the order of their ranks."""
        every: list[Any] = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(every, own)
        return every

    def in_step(self, network: Any) -> Any:
        """The network, with its gradients averaged over the group."""
        return (
            DistributedDataParallel(network, broadcast_buffers=False, find_unused_parameters=True)
            if self.size > 1
            else network
        )


ALONE = ProcessGroup()


@contextlib.contextmanager
def process_group() -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ALONE
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE)
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
