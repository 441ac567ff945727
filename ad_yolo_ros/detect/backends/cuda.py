"""The CUDA calls that running an engine needs, through NVIDIA's cuda-python."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import runtime
from numpy.typing import DTypeLike, NDArray

from ad_yolo_ros.core.errors import UserError, one_line


def _call(function: Any, *arguments: Any) -> Any:
    status, *values = function(*arguments)
    if status != runtime.cudaError_t.cudaSuccess:
        raise UserError(f"CUDA's {function.__name__} failed with {status.name}")
    return values[0] if values else None


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: str
    multiprocessors: int
    driver: int


def first_gpu() -> Gpu:
    """The one that engines run on; CUDA_VISIBLE_DEVICES chooses it."""
    try:
        _call(runtime.cudaGetDeviceCount)
        device = _call(runtime.cudaGetDeviceProperties, 0)
        driver = _call(runtime.cudaDriverGetVersion)
    except RuntimeError as error:  # cuda-python loads the driver on its first call
        raise UserError(f"CUDA cannot start: {one_line(error, 120)}") from None
    name = device.name.partition(b"\0")[0].decode()
    return Gpu(name, f"{device.major}.{device.minor}", device.multiProcessorCount, driver)


@dataclass(frozen=True)
class Buffer:
    """The same tensor in pinned host memory and on the device."""

    host: NDArray[Any]
    device: int


class Stream:
    """Owns its buffers and graph, and frees them with itself."""

    def __init__(self) -> None:
        self._undo: list[tuple[Any, Any]] = []
        weakref.finalize(self, _free, self._undo).atexit = False
        # Non-blocking, so that one model can be captured while another runs.
        flags = runtime.cudaStreamNonBlocking
        self._stream = self._own(_call(runtime.cudaStreamCreateWithFlags, flags), runtime.cudaStreamDestroy)
        self.handle = int(self._stream)

    def buffer(self, shape: tuple[int, ...], kind: DTypeLike) -> Buffer:
        size = math.prod(shape) * np.dtype(kind).itemsize
        host = self._own(_call(runtime.cudaMallocHost, size), runtime.cudaFreeHost)
        device = self._own(_call(runtime.cudaMalloc, size), runtime.cudaFree)
        memory: Any = (ctypes.c_uint8 * size).from_address(int(host))
        memory.owner = self  # an array over it keeps it allocated
        return Buffer(np.frombuffer(memory, kind).reshape(shape), int(device))

    def upload(self, buffer: Buffer) -> None:
        way = runtime.cudaMemcpyKind.cudaMemcpyHostToDevice
        _call(runtime.cudaMemcpyAsync, buffer.device, buffer.host.ctypes.data, buffer.host.nbytes, way, self._stream)

    def download(self, buffer: Buffer) -> None:
        way = runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost
        _call(runtime.cudaMemcpyAsync, buffer.host.ctypes.data, buffer.device, buffer.host.nbytes, way, self._stream)

    def wait(self) -> None:
        _call(runtime.cudaStreamSynchronize, self._stream)

    def capture(self, enqueue: Callable[[], None]) -> Any:
        """A graph of what `enqueue` does, or None if that cannot be captured. It must have run once before."""
        _call(
            runtime.cudaStreamBeginCapture, self._stream, runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        )
        whole = True
        try:
            enqueue()
        except UserError:
            whole = False
        status, graph = runtime.cudaStreamEndCapture(self._stream)
        if status != runtime.cudaError_t.cudaSuccess:
            runtime.cudaGetLastError()  # or a later call would report this
            return None
        self._own(graph, runtime.cudaGraphDestroy)
        return self._own(_call(runtime.cudaGraphInstantiate, graph, 0), runtime.cudaGraphExecDestroy) if whole else None

    def launch(self, graph: Any) -> None:
        _call(runtime.cudaGraphLaunch, graph, self._stream)

    def _own(self, resource: Any, free: Any) -> Any:
        self._undo.append((free, resource))
        return resource


def _free(undo: list[tuple[Any, Any]]) -> None:
    for free, resource in reversed(undo):
        free(resource)
