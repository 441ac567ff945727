"""A TensorRT engine on the first GPU. Buffers are allocated once, and a frame is one CUDA graph launch."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import tensorrt as trt

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.backends.cuda import Buffer, Stream, first_gpu
from ad_yolo_ros.detect.backends.tensorrt_log import LOG
from ad_yolo_ros.detect.layouts import Outputs
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.preprocess import planes


class Session:
    """Our engines take the uint8 frame. Others take float planes, which the CPU has to make."""

    def __init__(self, model: ModelFile, threads: int) -> None:
        self.device = first_gpu().name
        trt.init_libnvinfer_plugins(LOG, "")
        # An engine can carry code for the CPU. A runtime refuses that unless it is told otherwise.
        self._runtime = trt.Runtime(LOG)
        self._engine = engine = self._runtime.deserialize_cuda_engine(model.content)
        if engine is None:
            raise UserError(f"it is damaged, or was built for another GPU or TensorRT version ({LOG.why()})")
        self._context = engine.create_execution_context()
        if self._context is None:
            raise UserError(f"the GPU has no room for it ({LOG.why()})")
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        outputs = [name for name in names if name not in inputs]
        if len(inputs) != 1:
            raise UserError(f"it has {len(inputs)} inputs, and a detector has one")
        self._takes_bytes = engine.get_tensor_dtype(inputs[0]) == trt.DataType.UINT8
        self.model = replace(model, size=self._choose_size(inputs[0], model.size), stride=0)
        self._stream = Stream()
        self._input, *results = (self._bind(name) for name in (*inputs, *outputs))
        self._outputs = [result for result in results if result.host.ndim <= 3]  # and no raw maps
        if not self._outputs:
            raise UserError(f"its outputs ({', '.join(outputs)}) hold no table of boxes")
        self._canvas = self._input.host[0] if self._takes_bytes else np.zeros((*self.model.size, 3), np.uint8)
        self._input.host.fill(0)
        self._enqueue()  # TensorRT finishes its set-up in the first run, which cannot be captured
        self._stream.wait()
        self._graph = self._stream.capture(self._enqueue)
        if self._graph is None:
            LOG.why()
            self.device += ", without a CUDA graph"

    def canvas(self, shape: tuple[int, int]) -> Image:
        return self._canvas

    def __call__(self) -> Outputs:
        if not self._takes_bytes:
            self._input.host[:] = planes(self._canvas)
        if self._graph is None:
            self._enqueue()
        else:
            self._stream.launch(self._graph)
        self._stream.wait()
        return [each.host for each in self._outputs]

    def _enqueue(self) -> None:
        self._stream.upload(self._input)
        if not self._context.execute_async_v3(self._stream.handle):
            raise UserError(f"TensorRT could not run the engine: {LOG.why()}")
        for each in self._outputs:
            self._stream.download(each)

    def _choose_size(self, name: str, stated: tuple[int, int]) -> tuple[int, int]:
        """A free size becomes the one in the header, or else the one that the engine was tuned for."""
        shape = tuple(self._engine.get_tensor_shape(name))
        if len(shape) != 4 or shape[3 if self._takes_bytes else 1] != 3 or shape[0] not in (1, -1):
            raise UserError(f"its input is {shape}, and not one image of 1×3×height×width")
        if -1 in shape:
            tuned = tuple(self._engine.get_tensor_profile_shape(name, 0)[1])
            shape = (1, 3, *stated) if all(stated) and -1 in shape[2:] else (1, *tuned[1:])
            if not self._context.set_input_shape(name, shape):
                raise UserError(f"it does not take an input of {shape} ({LOG.why()})")
        return shape[1:3] if self._takes_bytes else shape[2:]

    def _bind(self, name: str) -> Buffer:
        shape = tuple(self._context.get_tensor_shape(name))
        if -1 in shape:
            raise UserError(f"the size of its output '{name}' depends on the frame; export it without NMS")
        if self._engine.get_tensor_format(name) != trt.TensorFormat.LINEAR:
            raise UserError(f"its tensor '{name}' is not in plain row order; build it with the default formats")
        buffer = self._stream.buffer(shape, trt.nptype(self._engine.get_tensor_dtype(name)))
        if not self._context.set_tensor_address(name, buffer.device):
            raise UserError(f"TensorRT refused a buffer for '{name}': {LOG.why()}")
        return buffer
