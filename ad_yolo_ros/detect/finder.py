"""From a frame to boxes, around one runtime's session."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ad_yolo_ros.core.boxes import Box, Detection, is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.defend.filters import Filter
from ad_yolo_ros.detect.decode import NMS_IOU, candidates, layout_of, survivors
from ad_yolo_ros.detect.letterbox import PAD_GREY, Letterbox
from ad_yolo_ros.detect.model_file import ModelFile


class Session(Protocol):
    """Built from a `ModelFile` and a number of CPU threads."""

    model: ModelFile
    """As it runs: an engine's input size is its own."""
    device: str

    def canvas(self, shape: tuple[int, int]) -> Image:
        """The network's input, as BGR of this many rows and columns, for the caller to draw in."""

    def __call__(self) -> NDArray[Any]:
        """The network's output for what is on the canvas. The next call may overwrite it."""


class Finder:
    """Warm once it is built. One thread at a time may use it. For NMS, the classes of `target` are one."""

    def __init__(
        self, session: Session, shape: tuple[int, ...] | None = None, defence: Filter | None = None, target: str = ""
    ) -> None:
        self.session, self.model, self.defence = session, session.model, defence
        self._as_one = np.array([is_among(name, target) for name in self.model.names])
        self._letterbox: Letterbox | None = None
        self._draw(np.zeros(shape or (*self.model.size, 3), np.uint8))
        output = session()
        self.output_shape, self.layout = output.shape, layout_of(self.model, output.shape)
        self.nms_iou = self.model.nms_iou or NMS_IOU.get(self.layout, 0.0)
        if not np.isfinite(output).all():
            raise UserError("it gives values that are not numbers; the file is damaged or training diverged")

    def __call__(self, image: Image, threshold: float, suppress: bool = True) -> tuple[Detection, ...]:
        letterbox = self._draw(image)
        corners, scores, classes = candidates(self.session(), self.layout, threshold)
        names = self.model.names
        if classes.size and not 0 <= classes.min() <= classes.max() < len(names):
            raise UserError(f"weights '{self.model.weights}' have more classes than their {len(names)} names")
        if suppress and self.nms_iou:
            kept = survivors(
                corners, scores, np.where(self._as_one[classes], self._as_one.argmax(), classes), self.nms_iou
            )
            corners, scores, classes = corners[kept], scores[kept], classes[kept]
        boxes = (Box(*row) for row in letterbox.to_frame(corners).tolist())
        return tuple(
            Detection(box, names[index], score)
            for box, score, index in zip(boxes, scores.tolist(), classes.tolist(), strict=True)
            if box.area
        )

    def _draw(self, image: Image) -> Letterbox:
        """Scales the frame straight into the runtime's input, whose border is painted once."""
        if self._letterbox is None or self._letterbox.frame != image.shape[:2]:
            self._letterbox = self.model.letterbox(image.shape)
            self._canvas = self.session.canvas(self._letterbox.padded)
            self._canvas.fill(PAD_GREY)
        picture = self._letterbox.draw(image, self._canvas)
        if self.defence:
            picture[:] = self.defence(picture)
        return self._letterbox
