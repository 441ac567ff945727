"""Boxes on frames, for the overlay topic and the report."""

from __future__ import annotations

from collections.abc import Iterable

import cv2
import numpy as np

from ad_yolo_ros.core.boxes import PATCH_CLASS, Box, Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.records import Verification
from ad_yolo_ros.metrics.rows import Row

GREEN, RED, AMBER, BLUE, WHITE, DARK = (
    (90, 210, 60),
    (70, 70, 245),
    (30, 190, 255),
    (240, 190, 120),
    (255, 255, 255),
    (32, 26, 22),
)
FONT = cv2.FONT_HERSHEY_SIMPLEX
STILL_WIDTH = 480


def _outline(
    image: Image, box: Box, colour: tuple[int, int, int], text: str = "", thickness: int = 2, below: bool = False
) -> None:
    x1, y1, x2, y2 = (round(edge) for edge in box)
    cv2.rectangle(image, (x1, y1), (x2, y2), colour, thickness)
    if text:
        width = cv2.getTextSize(text, FONT, 0.42, 1)[0][0]
        top = y2 if below else max(y1 - 15, 0)
        cv2.rectangle(image, (x1 - 1, top), (x1 + width + 4, top + 15), colour, -1)
        cv2.putText(image, text, (x1 + 2, top + 11), FONT, 0.42, DARK, 1, cv2.LINE_AA)


def overlay(image: Image, detections: Iterable[Detection], verification: Verification | None = None) -> Image:
    drawn = image.copy()
    for found in detections:
        is_patch = found.is_a(PATCH_CLASS)
        _outline(drawn, found.box, AMBER if is_patch else GREEN, f"{found.label} {found.score:.2f}", below=is_patch)
    if verification and verification.box:
        _outline(drawn, verification.box, WHITE, "verified", thickness=1, below=True)
    elif verification:
        cv2.putText(drawn, "not verified", (8, 20), FONT, 0.55, AMBER, 2, cv2.LINE_AA)
    return drawn


def still(image: Image, detections: Iterable[Detection], row: Row, label: str) -> Image:
    """A small frame with the target in green if found and red if missed, and a line of status underneath."""
    gain = STILL_WIDTH / max(image.shape[:2])
    size = max(1, round(image.shape[1] * gain)), max(1, round(image.shape[0] * gain))
    drawn = np.asarray(
        cv2.resize(image, size, interpolation=cv2.INTER_AREA if gain < 0.5 else cv2.INTER_LINEAR), np.uint8
    )

    def scaled(*edges: float | None) -> Box:
        return Box(*((edge or 0) * gain for edge in edges))

    for found in detections:
        if found.is_a(PATCH_CLASS):
            _outline(drawn, scaled(*found.box), AMBER, PATCH_CLASS, below=True)
        else:
            _outline(drawn, scaled(*found.box), BLUE, thickness=1)
    if row.outcome == "detected":
        _outline(
            drawn,
            scaled(row.x1, row.y1, row.x2, row.y2),
            GREEN,
            "verified" if row.verified else f"{label} {row.score:.2f}",
        )
    elif row.in_view:
        _outline(
            drawn,
            scaled(row.truth_x1, row.truth_y1, row.truth_x2, row.truth_y2),
            RED,
            row.misclassified_as or row.outcome,
        )
    drawn = np.asarray(
        cv2.copyMakeBorder(drawn, 0, 26, 0, STILL_WIDTH - size[0], cv2.BORDER_CONSTANT, value=DARK), np.uint8
    )
    distance = "" if row.distance_m is None else f"{row.distance_m:.1f} m"
    colour = {"locked": GREEN, "lost": RED}.get(row.track_state or "", AMBER)
    weights = (row.weights or "").rpartition("/")[2][:24]
    for x, text, ink in (
        (8, f"{row.time_s:.1f} s", WHITE),
        (80, row.track_state or "", colour),
        (180, distance, WHITE),
        (270, weights, WHITE),
    ):
        cv2.putText(drawn, text, (x, len(drawn) - 8), FONT, 0.5, ink, 1, cv2.LINE_AA)
    return drawn


def jpeg(image: Image, widest_px: int = 960) -> bytes:
    gain = min(1.0, widest_px / image.shape[1])
    return bytes(cv2.imencode(".jpg", cv2.resize(image, None, fx=gain, fy=gain, interpolation=cv2.INTER_AREA))[1])
