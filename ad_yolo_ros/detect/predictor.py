"""From a frame to boxes, around one runtime's session."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from ad_yolo_ros import registry
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.detect.identify import identify, layout_named, test_picture
from ad_yolo_ros.detect.layouts import Outputs, Pixels
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.detect.postprocess import Selector, decoded
from ad_yolo_ros.detect.preprocess import PAD_GREY, Letterbox


class Session(Protocol):
    """Built from a `ModelFile` and a number of CPU threads."""

    model: ModelFile
    """As it runs: an engine's input size is its own."""
    device: str

    def canvas(self, shape: tuple[int, int]) -> Image:
        """The network's input, as BGR of this many rows and columns, for the caller to draw in."""

    def __call__(self) -> Outputs:
        """The network's outputs for what is on the canvas. The next call may overwrite them."""


class Predictor:
    """Warm once it is built, for frames of `shape`. One thread at a time may use it."""

    def __init__(self, session: Session, shape: tuple[int, ...] | None = None, target: str = "") -> None:
        self.session = session
        self.model = model = session.model if session.model.layout else _identified(session)
        self._layout = layout_named(model.layout, len(model.names))
        self._select = Selector(model.names, model.nms_iou, target)
        self._letterbox: Letterbox | None = None
        self._draw(np.zeros(shape or (*model.size, 3), np.uint8))
        if not all(np.isfinite(each).all() for each in session()):
            raise UserError("it gives values that are not numbers; the file is damaged or training diverged")

    def __call__(self, image: Image, threshold: float, suppress: bool = True) -> tuple[Detection, ...]:
        letterbox = self._draw(image)
        outputs = self.session()
        with registry.LAYOUTS.blaming(self.model.layout):
            boxes, scores = decoded(self._layout, self._layout.likely(outputs, threshold), letterbox.padded)
        return (self._select if suppress else replace(self._select, nms_iou=0))(boxes, scores, threshold, letterbox)

    def _draw(self, image: Image) -> Letterbox:
        """Scales the frame straight into the runtime's input, whose border is painted once."""
        if self._letterbox is None or self._letterbox.frame != image.shape[:2]:
            self._letterbox = self.model.letterbox(image.shape)
            self._canvas = self.session.canvas(self._letterbox.padded)
            self._canvas.fill(PAD_GREY)
        self._letterbox.draw(image, self._canvas)
        return self._letterbox


def _identified(session: Session) -> ModelFile:
    """Someone else's engine shows its layout only once it runs, and its input cannot be changed."""
    model = session.model
    session.canvas(model.size)[:] = test_picture(model.size)
    outputs = session()
    name = identify(lambda _: (outputs, model.size), len(model.names), model.asked_layout).layout
    layout = layout_named(name, len(model.names))
    if layout.pixels != Pixels():
        raise UserError(f"an engine of layout {name} takes other pixels than RGB from 0 to 1; pass its ONNX file")
    return replace(model, layout=name, resize=layout.resize, nms_iou=model.nms_iou or layout.nms_iou)
