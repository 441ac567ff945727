"""What an ONNX file takes, and the nodes that turn RGB planes from 0 to 1 into that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.layouts import Pixels

LUMA = 0.299, 0.587, 0.114
PLANES = "ad-yolo/planes"


@dataclass(frozen=True)
class ImageInput:
    name: str
    kind: int
    """ONNX's number for its type."""
    size: tuple[int, int] | None
    """None if it is free."""
    channels: int
    channels_last: bool
    mask: Any = None
    """A DETR's second input, which marks the pixels that are no padding."""

    def matrix(self, pixels: Pixels) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Each channel's weights for red, green and blue, and its offset. Bytes run to 255, and are not normalised."""
        mix = np.array([LUMA]) if self.channels == 1 else np.eye(3)[:: -1 if pixels.bgr else 1]
        mean, std = (0.0, 1 / 255) if self.kind == TensorProto.UINT8 else pixels[1:]
        mean_of, std_of = (np.broadcast_to(each, 3)[: self.channels] for each in (mean, std))
        return (mix / std_of[:, None]).astype(np.float32), (-mean_of / std_of).astype(np.float32)

    def mask_shape(self, size: Sequence[int]) -> list[int]:
        return [
            1,
            *(side.dim_value or own for side, own in zip(self.mask.type.tensor_type.shape.dim[1:], size, strict=True)),
        ]

    def feed(self, image: Image, pixels: Pixels) -> dict[str, NDArray[Any]]:
        """For the file as it is."""
        mix, offset = self.matrix(pixels)
        values = (image[None, ..., ::-1] / np.float32(255)) @ mix.T + offset
        values = values if self.channels_last else values.transpose(0, 3, 1, 2)
        feed = {self.name: values.astype(helper.tensor_dtype_to_np_dtype(self.kind))}
        if self.mask:
            kind = helper.tensor_dtype_to_np_dtype(self.mask.type.tensor_type.elem_type)
            feed[self.mask.name] = np.ones(self.mask_shape(image.shape[:2]), kind)
        return feed


def image_input_of(weights: str, model: Any) -> ImageInput:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name: value for value in model.graph.input if value.name not in constants}
    mask = inputs.pop("pixel_mask", None)
    tensors = [value.type.tensor_type for value in inputs.values()]
    shape = [side.dim_value for side in tensors[0].shape.dim] if len(tensors) == 1 else []
    named = shape[1:2] in ([1], [3]) or shape[3:] in ([1], [3]) or shape[1:] == [0, 0, 0]
    if len(shape) != 4 or not named or tensors[0].elem_type not in (edit.FLOAT, edit.HALF, TensorProto.UINT8):
        raise UserError(f"weights '{weights}' do not take one image of 1 or 3 channels, as a detector does")
    if shape[0] > 1:
        raise UserError(f"weights '{weights}' take batches of {shape[0]}; export them with batch=1")
    last = shape[1] not in (1, 3) and shape[3] in (1, 3)
    channels, rows, columns = (shape[3], *shape[1:3]) if last else shape[1:]
    size = (rows, columns) if rows and columns else None
    return ImageInput(next(iter(inputs)), tensors[0].elem_type, size, channels or 3, last, mask)


def adapt_input(model: Any, takes: ImageInput, pixels: Pixels) -> bool:
    """Returns whether the graph had to change."""
    usual = takes.channels == 3 and not takes.channels_last and takes.kind != TensorProto.UINT8
    if usual and pixels == Pixels() and not takes.mask:
        return False
    graph, (mix, offset) = model.graph, takes.matrix(pixels)
    nodes = edit.Nodes(graph, "ad-yolo/input")
    if takes.mask:
        fixed = takes.mask_shape(takes.size or (0, 0))
        shape = fixed if all(fixed) else nodes.add("Gather", nodes.add("Shape", PLANES), [0, 2, 3])
        nodes.add(
            "ConstantOfShape", shape, value=helper.make_tensor("", takes.mask.type.tensor_type.elem_type, [1], [1])
        )
        nodes[-1].output[0] = takes.mask.name
    values = nodes.add("Conv", PLANES, mix[..., None, None], offset, kernel_shape=[1, 1])
    values = nodes.add("Transpose", values, perm=[0, 2, 3, 1]) if takes.channels_last else values
    nodes.add("Cast", nodes.add("Round", values) if takes.kind == TensorProto.UINT8 else values, to=takes.kind)
    nodes[-1].output[0] = takes.name
    del graph.input[:]
    graph.input.append(helper.make_tensor_value_info(PLANES, edit.FLOAT, (1, 3, *(takes.size or ("height", "width")))))
    edit.replace_nodes(graph, [*nodes, *graph.node])
    return True
