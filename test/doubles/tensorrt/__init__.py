"""A strict double of TensorRT 10.3 and 11, which computes with ONNX Runtime.

It has only what the product may use. test_real_bindings.py holds its names, values and parameters to NVIDIA's.
"""

import enum
import json
import os
import time
import zlib

import numpy as np
import onnx
import onnxruntime
import pretend
from cuda.bindings import runtime as _cuda
from pretend import Misuse

__version__ = pretend.VERSION
_IS_10 = __version__.startswith("10.")
_MAGIC = b"ftrt"

NetworkDefinitionCreationFlag = enum.IntEnum(
    "NetworkDefinitionCreationFlag", {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1} if _IS_10 else {"STRONGLY_TYPED": 0}
)
BuilderFlag = enum.Enum("BuilderFlag", ["TF32", "FP16", "INT8"] if _IS_10 else ["TF32"])
TensorIOMode = enum.Enum("TensorIOMode", ["INPUT", "OUTPUT"])
TensorFormat = enum.Enum("TensorFormat", ["LINEAR", "CHW4"])
DataType = enum.Enum("DataType", ["FLOAT", "HALF", "UINT8"])
_TYPES = {"tensor(float)": DataType.FLOAT, "tensor(float16)": DataType.HALF, "tensor(uint8)": DataType.UINT8}


def nptype(trt_type):
    return {DataType.FLOAT: np.float32, DataType.HALF: np.float16, DataType.UINT8: np.uint8}[trt_type]


class ILogger:
    Severity = enum.Enum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO"])

    def __init__(self):
        self._initialised = True


def _started(logger):
    if not getattr(logger, "_initialised", False):
        raise TypeError("incompatible constructor arguments")
    if pretend.FAULT in ("no device", "no driver library"):
        raise TypeError("pybind11::init(): factory function returned nullptr")
    logger.log(ILogger.Severity.INFO, "[MemUsageChange] Init CUDA")
    return logger


def _fail(logger, message, result=None):
    logger.log(ILogger.Severity.ERROR, message)
    return result


def init_libnvinfer_plugins(logger, namespace):
    return True


class INetworkDefinition:
    _model = None


class IBuilderConfig:
    def __init__(self):
        self._flags = {BuilderFlag.TF32}

    def set_flag(self, flag):
        self._flags.add(BuilderFlag(flag))

    def clear_flag(self, flag):
        self._flags.discard(BuilderFlag(flag))


class Builder:
    def __init__(self, logger):
        self._logger = _started(logger)

    def create_network(self, flags=0):
        if flags >> (2 if _IS_10 else 1):
            raise Misuse("in TensorRT 11, this bit is about Python plugins")
        network = INetworkDefinition()
        network._typed = not _IS_10 or bool(flags & 2)
        return network

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        pretend.note("build")
        while os.path.exists(pretend.HOLD):
            time.sleep(0.05)
        if (model := network._model) is None:
            return _fail(self._logger, "Network must have at least one output")
        if network._typed and config._flags - {BuilderFlag.TF32}:
            return _fail(self._logger, "a strongly typed network takes no precision flags")
        if not network._typed and any(t.data_type != onnx.TensorProto.FLOAT for t in model.graph.initializer):
            raise Misuse("a weakly typed network does not keep the graph's types")
        if BuilderFlag.TF32 in config._flags:
            raise Misuse("TF32 is on, so FP32 layers round their inputs to 10 bits")
        if any(not size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim):
            return _fail(self._logger, "Network has dynamic inputs, but no optimization profile has been defined")
        if pretend.FAULT == "build fails":
            return _fail(self._logger, "Could not find any implementation for node")
        return memoryview(_plan_of(model.SerializeToString()))


def _plan_of(graph, **more):
    """Also how a test makes an engine that someone else has built."""
    facts = {"version": __version__, "capability": pretend.CAPABILITY, "crc": zlib.crc32(graph), **more}
    return _MAGIC + json.dumps(facts).encode() + b"\n" + graph


class ParserError:
    def __init__(self, text):
        self._text = text

    def desc(self):
        return self._text


class OnnxParser:
    def __init__(self, network, logger):
        self._network, self._errors = network, []

    def parse(self, model, path=None):
        model = onnx.load_from_string(bytes(memoryview(model)))
        self._errors = list(_objections(model))
        self._network._model = None if self._errors else model
        return not self._errors

    @property
    def num_errors(self):
        return len(self._errors)

    def get_error(self, index):
        return ParserError(self._errors[index])


def _objections(model):
    try:
        onnx.checker.check_model(model, full_check=True)  # mixed types, among others
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        yield str(error)
    graph = model.graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    octets = {value.name for value in graph.input if value.type.tensor_type.elem_type == onnx.TensorProto.UINT8}
    for node in graph.node:
        if node.domain not in ("", "ai.onnx"):
            yield f"Plugin not found: {node.op_type}"
        if octets & set(node.input) and node.op_type != "Cast":
            yield f"UINT8 can only be cast, not go into {node.op_type}"
        if node.op_type == "TopK" and _IS_10 and weights.get(node.input[1], [0])[0] > 3840:
            yield "K exceeds the maximum value allowed (3840)"
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero = (weights[name] for name in node.input[1:])
            if zero.dtype != np.int8 or zero.any() or (scale <= 0).any():
                yield "only symmetric INT8 quantisation with positive scales is supported"


class Runtime:
    def __init__(self, logger):
        self._logger = _started(logger)

    def deserialize_cuda_engine(self, serialized_engine):
        head, _, graph = bytes(memoryview(serialized_engine)).partition(b"\n")
        if not head.startswith(_MAGIC):
            return _fail(self._logger, "Serialization assertion failed. Magic tag does not match")
        facts = json.loads(head[len(_MAGIC) :])
        if (facts["version"], facts["capability"]) != (__version__, pretend.CAPABILITY):
            return _fail(self._logger, "The engine plan file is not compatible with this version or device")
        if facts["crc"] != zlib.crc32(graph):
            return _fail(self._logger, "Serialization assertion failed. Size does not match")
        return ICudaEngine(graph, facts, self._logger)


class ICudaEngine:
    def __init__(self, graph, facts, logger):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        (self._input,) = session.get_inputs()
        self._tensors = {each.name: each for each in (*session.get_outputs(), self._input)}  # no order is promised
        self._facts, self._logger = facts, logger
        self._depends_on_data = b"NonMaxSuppression" in graph

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if self._tensors[name] is self._input else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return _TYPES[self._tensors[name].type]

    def get_tensor_format(self, name):
        return TensorFormat[self._facts.get("format", "LINEAR")]

    def get_tensor_shape(self, name):
        return [size if isinstance(size, int) else -1 for size in self._tensors[name].shape]

    def get_tensor_profile_shape(self, name, profile_index):
        return self._facts["profiles"][profile_index]

    def create_execution_context(self):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses, self._warm = engine, {}, False
        self._shapes = {name: engine.get_tensor_shape(name) for name in engine._tensors}
        if -1 not in self._shapes[engine._input.name]:
            self._find_shapes()

    def set_input_shape(self, name, shape):
        least, _, most = self._engine.get_tensor_profile_shape(name, 0)
        if not all(low <= size <= high for low, size, high in zip(least, shape, most, strict=True)):
            return _fail(self._engine._logger, "Set dimension does not satisfy any optimization profile", False)
        self._shapes[name], self._warm = list(shape), False
        self._find_shapes()
        return True

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def set_tensor_address(self, name, memory):
        if type(memory) is not int:
            raise TypeError("incompatible function arguments")
        self._addresses[name] = memory
        return name in self._shapes

    def execute_async_v3(self, stream_handle):
        pretend.note("execute_async_v3")
        if type(stream_handle) is not int:
            raise TypeError("incompatible function arguments")
        if not stream_handle:
            raise Misuse("on the default stream, TensorRT synchronises the whole device")
        stream = _cuda._streams[stream_handle]
        if self._addresses.keys() != self._shapes.keys():
            return _fail(self._engine._logger, "Neither address nor allocator is set for a tensor", False)
        if stream.capturing is not None and not self._warm:
            raise Misuse("the first run of a context cannot be captured")
        if stream.capturing is not None and self._engine._depends_on_data:
            stream.broken = True
            return _fail(self._engine._logger, "operation not permitted when stream is capturing", False)
        self._warm, addresses = True, dict(self._addresses)
        stream.add(lambda: self._run(addresses))
        return True

    def _find_shapes(self):
        name = self._engine._input.name
        blank = np.zeros(self._shapes[name], nptype(self._engine.get_tensor_dtype(name)))
        self._shapes |= {key: list(value.shape) for key, value in self._compute(blank).items()}

    def _compute(self, image):
        session = self._engine._session
        results = session.run(None, {self._engine._input.name: image})
        return {output.name: result for output, result in zip(session.get_outputs(), results, strict=True)}

    def _run(self, addresses):
        def tensor(name):
            kind, memory = np.dtype(nptype(self._engine.get_tensor_dtype(name))), _cuda._device[addresses[name]]
            if memory.size != np.prod(self._shapes[name]) * kind.itemsize:
                raise Misuse(f"the buffer of '{name}' has the wrong size")
            return memory.view(kind).reshape(self._shapes[name])

        for name, result in self._compute(tensor(self._engine._input.name)).items():
            tensor(name)[:] = result
            if pretend.FAULT == "boxes off":
                tensor(name)[..., :4] += 3
            elif pretend.FAULT == "scores off":
                tensor(name)[..., 4] *= 0.95
            elif pretend.FAULT == "blind":
                tensor(name)[..., 4] = 0
