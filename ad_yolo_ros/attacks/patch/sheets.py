"""What comes with an optimised patch: its loss curve, and a page to print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.core.frames import Image

MARGIN_CM, CM_PER_INCH = 1.5, 2.54
PRINT_CM = (1, 500)
"""A PDF page is at most 200 inches wide."""


def write_loss_curve(path: Path, runs: Mapping[str, Sequence[float]]) -> None:
    figure = Figure((7, 3.5), layout="constrained")
    axes = figure.subplots()
    for name, losses in runs.items():
        window = max(1, len(losses) // 40)
        smooth = np.convolve(losses, np.full(window, 1 / window), "valid")
        axes.plot(np.arange(len(smooth)) + (window + 1) / 2, smooth, label=name.replace("$", r"\$"))
    axes.set(xlabel="step", ylabel="the objective's loss, as a moving mean", ylim=(0, None))
    axes.legend()
    with atomically(path) as partial:
        figure.savefig(partial, format="svg")


def write_printable(path: Path, pixels: Image, side_cm: float) -> None:
    """The page is the patch and a margin. Its pixels are stored without loss."""
    page_cm = side_cm + 2 * MARGIN_CM
    figure = Figure((page_cm / CM_PER_INCH,) * 2)
    margin, side = MARGIN_CM / page_cm, side_cm / page_cm
    axes = figure.add_axes((margin, margin, side, side))
    axes.imshow(pixels[..., ::-1], interpolation="none", aspect="auto")
    axes.set_axis_off()
    figure.text(0.5, margin / 2, f"{side_cm:g} cm wide at 100%", size=7, ha="center", va="center")
    with atomically(path) as partial:
        figure.savefig(partial, format="pdf")
