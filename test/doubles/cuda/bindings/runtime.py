"""A strict double of cuda-python's runtime API. Work on a stream happens only when the stream is waited for."""

import ctypes
import enum
import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pretend
from pretend import Misuse

cudaError_t = enum.IntEnum(
    "cudaError_t",
    {
        "cudaSuccess": 0,
        "cudaErrorInvalidValue": 1,
        "cudaErrorMemoryAllocation": 2,
        "cudaErrorInsufficientDriver": 35,
        "cudaErrorIllegalState": 401,
        "cudaErrorStreamCaptureUnsupported": 900,
        "cudaErrorStreamCaptureInvalidated": 901,
    },
)
cudaMemcpyKind = enum.IntEnum("cudaMemcpyKind", {"cudaMemcpyHostToDevice": 1, "cudaMemcpyDeviceToHost": 2})
cudaStreamCaptureMode = enum.IntEnum(
    "cudaStreamCaptureMode", {"cudaStreamCaptureModeGlobal": 0, "cudaStreamCaptureModeThreadLocal": 1}
)
cudaStreamNonBlocking = 1

_OK = cudaError_t.cudaSuccess
_handles = itertools.count(1 << 44, 1 << 32)
_pinned, _device, _streams, _graphs, _executables = {}, {}, {}, {}, {}


class _Stream:
    def __init__(self):
        self.handle, self.queued, self.capturing, self.broken = next(_handles), [], None, False

    def __int__(self):
        return self.handle

    def add(self, work):
        (self.queued if self.capturing is None else self.captured).append(work)


def _forbidden_in_capture():
    mine = [stream for stream in list(_streams.values()) if stream.capturing == threading.get_ident()]
    for stream in mine:
        stream.broken = True
    return bool(mine)


def _allocate(pool, size, name):
    pretend.note(name)
    if type(size) is not int:
        raise TypeError("an integer is required")
    if _forbidden_in_capture():
        return cudaError_t.cudaErrorStreamCaptureUnsupported, None
    if pretend.FAULT == "no memory":
        return cudaError_t.cudaErrorMemoryAllocation, None
    memory = np.full(size, 0xFF, np.uint8)  # NaN, as any float
    address = memory.ctypes.data if pool is _pinned else next(_handles)
    pool[address] = memory
    return _OK, address


def _release(pool, handle, name):
    pretend.note(name)
    if pool.pop(int(handle), None) is None:
        raise Misuse(f"{name} of something that is not allocated")
    return (_OK,)


def cudaGetDeviceCount():
    if pretend.FAULT == "no driver library":
        raise RuntimeError("Failed to dlopen libcuda.so.1")
    return (cudaError_t.cudaErrorInsufficientDriver, None) if pretend.FAULT == "no device" else (_OK, 1)


def cudaGetDeviceProperties(device):
    major, minor = pretend.CAPABILITY
    return _OK, SimpleNamespace(name=pretend.GPU.encode(), major=major, minor=minor, multiProcessorCount=8)


def cudaDriverGetVersion():
    return _OK, 12060


def cudaGetLastError():
    return (_OK,)


def cudaMallocHost(size):
    return _allocate(_pinned, size, "cudaMallocHost")


def cudaMalloc(size):
    return _allocate(_device, size, "cudaMalloc")


def cudaFreeHost(ptr):
    return _release(_pinned, ptr, "cudaFreeHost")


def cudaFree(devPtr):
    return _release(_device, devPtr, "cudaFree")


def cudaStreamCreateWithFlags(flags):
    pretend.note("cudaStreamCreateWithFlags")
    if flags != cudaStreamNonBlocking:
        raise Misuse("a blocking stream waits for the default one, which breaks another model's capture")
    stream = _Stream()
    _streams[stream.handle] = stream
    return _OK, stream


def cudaStreamDestroy(stream):
    return _release(_streams, stream, "cudaStreamDestroy")


def cudaMemcpyAsync(dst, src, count, kind, stream):
    if not isinstance(kind, cudaMemcpyKind):
        raise TypeError("kind is not a cudaMemcpyKind")
    up = kind is cudaMemcpyKind.cudaMemcpyHostToDevice
    host, device = (src, dst) if up else (dst, src)
    pretend.note(f"cudaMemcpyAsync {'up' if up else 'down'} {count}")
    if device not in _device or count > _device[device].size:
        return (cudaError_t.cudaErrorInvalidValue,)
    if host not in _pinned or count > _pinned[host].size:
        raise Misuse("the host side of an asynchronous copy is not pinned memory of that size")

    def copy():
        ends = _device[device].ctypes.data, _pinned[host].ctypes.data
        ctypes.memmove(*(ends if up else ends[::-1]), count)

    _streams[int(stream)].add(copy)
    return (_OK,)


def cudaStreamSynchronize(stream):
    pretend.note("cudaStreamSynchronize")
    if _forbidden_in_capture():
        return (cudaError_t.cudaErrorStreamCaptureUnsupported,)
    queued = _streams[int(stream)].queued
    while queued:
        queued.pop(0)()
    return (_OK,)


def cudaStreamBeginCapture(stream, mode):
    if mode is not cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal:
        raise Misuse("a global capture fails the calls of the thread that runs frames meanwhile")
    stream = _streams[int(stream)]
    if stream.capturing is not None:
        return (cudaError_t.cudaErrorIllegalState,)
    stream.capturing, stream.captured, stream.broken = threading.get_ident(), [], False
    return (_OK,)


def cudaStreamEndCapture(stream):
    stream = _streams[int(stream)]
    if stream.capturing != threading.get_ident():
        return cudaError_t.cudaErrorIllegalState, None
    stream.capturing = None
    if stream.broken:
        return cudaError_t.cudaErrorStreamCaptureInvalidated, None
    pretend.note("cudaStreamEndCapture")
    _graphs[handle := next(_handles)] = stream.captured
    return _OK, handle


def cudaGraphInstantiate(graph, flags):
    pretend.note("cudaGraphInstantiate")
    _executables[handle := next(_handles)] = list(_graphs[graph])
    return _OK, handle


def cudaGraphLaunch(graphExec, stream):
    pretend.note("cudaGraphLaunch")
    _streams[int(stream)].queued += _executables[graphExec]
    return (_OK,)


def cudaGraphDestroy(graph):
    return _release(_graphs, graph, "cudaGraphDestroy")


def cudaGraphExecDestroy(graphExec):
    return _release(_executables, graphExec, "cudaGraphExecDestroy")
