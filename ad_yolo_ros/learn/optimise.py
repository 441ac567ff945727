"""Optimises a patch that hides the target, with the loss of the Ad_YOLO+ paper's Equation 1."""

from __future__ import annotations

import itertools
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torchvision.ops import box_iou

from ad_yolo_ros.attack.geometry import patch_box
from ad_yolo_ros.attack.patches import load_patch, save_patch
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.settings import Settings, parse
from ad_yolo_ros.detect.letterbox import Letterbox
from ad_yolo_ros.learn.overlay import letterboxed, overlay
from ad_yolo_ros.learn.resume import Savepoint
from ad_yolo_ros.learn.scenes import Scenes
from ad_yolo_ros.learn.victim import Victim

SCORE_WEIGHT, VARIATION_WEIGHT, PRINTABILITY_WEIGHT = 1.0, 0.2, 0.1
"""α, β and γ. The paper gives no values; these leave the score in charge."""
WINDOWS_PX = (128, 192, 256)
PRINTABLE = torch.tensor(list(itertools.product((0.08, 0.36, 0.64, 0.92), repeat=3)))
"""A stand-in for a printer's gamut: no pure black, white or primary."""


@dataclass(frozen=True)
class PatchRecipe:
    weights: str
    data: str
    target: str = "car"
    steps: int = 1000
    batch: int = 8
    seed: int = 0
    rate: float = 0.12
    size: int = 64
    patch_ratio: float = 0.30
    locator_weights: str = ""
    frames: str = ""
    topic: str = ""
    target_box: str = ""
    start: str = ""
    target_px: tuple[int, int] | None = None


def total_variation(patch: Tensor) -> Tensor:
    """L_tv: the mean step between neighbouring pixels."""
    return patch.diff(dim=1).abs().mean() + patch.diff(dim=2).abs().mean()


def non_printability(patch: Tensor) -> Tensor:
    """L_nps: the mean distance from a pixel to the nearest printable colour."""
    gaps = patch.flatten(1).T[:, None] - PRINTABLE.to(patch.device)
    return (gaps.square().sum(dim=2) + 1e-8).sqrt().amin(dim=1).mean()


def score_loss(boxes: Tensor, scores: Tensor, target: Box) -> Tensor:
    """L_obj: a soft maximum over the candidates on the target, in logits, so that a sure detector has a gradient.

    It levels off once the score is far below any threshold, which leaves the effort to the frames that still resist.
    """
    on_target = box_iou(boxes.detach(), boxes.new_tensor([target]))[:, 0] > 0.2
    logits = torch.logit(scores[on_target], eps=1e-7)
    return (
        torch.nn.functional.softplus(torch.logsumexp(3 * logits, dim=0) / 3 + 1.5) if len(logits) else scores.sum() * 0
    )


def optimise_patch(recipe: PatchRecipe, out: Path) -> float:
    """Writes the PNG. Returns the share of recent training views in which the target stayed hidden."""
    if out.suffix.lower() != ".png" or out.exists():
        raise UserError(f"--out '{out}' must be a .png file that does not exist yet")
    victim = Victim(recipe.weights, recipe.target)
    shared = {name: value for name, value in asdict(recipe).items() if name in Settings.model_fields}
    if not Path(recipe.data).exists():
        raise UserError(f"'{recipe.data}' does not exist")
    scenes = Scenes(parse(shared | {"source": str(Path(recipe.data).absolute())}), recipe.target_px)
    out.parent.mkdir(parents=True, exist_ok=True)
    start = np.random.default_rng(recipe.seed).uniform(0.2, 0.8, (3, recipe.size, recipe.size))
    if earlier := load_patch(recipe.start or "none", recipe.seed):
        start = cv2.resize(earlier.pixels, (recipe.size, recipe.size)).transpose(2, 0, 1)[::-1] / 255
    holder = torch.nn.ParameterDict({"patch": torch.tensor(start, dtype=torch.float32, device=victim.device)})
    patch = holder["patch"]
    optimiser = torch.optim.Adam([patch], recipe.rate)
    job = json.dumps([asdict(recipe), victim.model.sha256])
    savepoint = Savepoint(out.with_suffix(".resume"), job, patch=holder, optimiser=optimiser)
    hidden: list[bool] = []
    bar = progress(range(savepoint.step, recipe.steps), "optimising", recipe.steps, savepoint.step)
    for step in bar:
        optimiser.param_groups[0]["lr"] = recipe.rate * (0.53 + 0.47 * math.cos(math.pi * step / recipe.steps))
        rng = np.random.default_rng([recipe.seed, step])
        images, targets = zip(
            *(_view(rng, scenes, patch, victim, recipe.patch_ratio) for _ in range(recipe.batch)), strict=True
        )
        found = victim.candidates(list(images))
        score = torch.stack([score_loss(*each, target) for each, target in zip(found, targets, strict=True)]).mean()
        loss = (
            SCORE_WEIGHT * score
            + VARIATION_WEIGHT * total_variation(patch)
            + PRINTABILITY_WEIGHT * non_printability(patch)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        patch.data.clamp_(0, 1)
        for (boxes, scores), target in zip(found, targets, strict=True):
            hidden = [
                *hidden[-399:],
                not ((box_iou(boxes, boxes.new_tensor([target]))[:, 0] >= 0.5) & (scores >= 0.25)).any(),
            ]
        bar.set_postfix(hidden=f"{np.mean(hidden):.2f}", refresh=False)
        savepoint.reached(step + 1)
    pixels = (patch.detach().flip(0).permute(1, 2, 0) * 255).round().to(torch.uint8).cpu().numpy()
    against = sorted({victim.model.sha256, victim.model.source_sha256} - {""})
    numbers = {name: value for name, value in asdict(recipe).items() if not isinstance(value, str)}
    save_patch(out, pixels, against, {"target": recipe.target, **numbers})
    savepoint.discard()
    return float(np.mean(hidden)) if hidden else math.nan


def _view(rng: Generator, scenes: Scenes, patch: Tensor, victim: Victim, ratio: float) -> tuple[Tensor, Box]:
    """A network input with the patch at a random size, angle, light and noise, and the target's box in it."""
    image, target = scenes.draw(rng)
    letterbox = victim.model.letterbox(image.shape)
    if victim.takes_any_shape:
        image, target, letterbox = _window(rng, image, target, letterbox)
    x, y = np.array(target.centre) + rng.normal(0, 0.01, 2) * (target.width, target.height)
    place = patch_box(Box.around(x, y, target.width, target.height), ratio * rng.uniform(0.92, 1.08))
    noise = patch.new_tensor(rng.normal(0, 0.02, patch.shape))
    lit = (patch * rng.uniform(0.95, 1.1) + rng.uniform(-0.04, 0.02) + noise).clamp(0, 1)
    angle = math.radians(rng.normal(0, 5)) if rng.random() < 0.2 else 0.0
    rgb = torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1)[::-1])).to(patch.device) / 255
    (top, _, left, _), gain = letterbox.borders, letterbox.scaled[1] / letterbox.frame[1]
    scaled = Box(*(np.array(target) * gain + (left, top) * 2).tolist())
    return letterboxed(overlay(rgb, lit, place, angle), letterbox), scaled


def _window(rng: Generator, image: Image, target: Box, whole: Letterbox) -> tuple[Image, Box, Letterbox]:
    """The target and its surroundings alone, at the scale of the whole input: several times less to compute."""
    gain = whole.scaled[1] / whole.frame[1]
    for side in WINDOWS_PX:
        reach = round(side / gain)
        if 1.3 * max(target.width, target.height) <= reach <= min(whole.frame):
            corner = np.array(target.centre) - reach / 2 + rng.uniform(-0.1, 0.1, 2) * reach
            x, y = np.clip(corner, 0, np.array(whole.frame[::-1]) - reach).astype(int).tolist()
            moved = Box(target.x1 - x, target.y1 - y, target.x2 - x, target.y2 - y)
            return image[y : y + reach, x : x + reach], moved, Letterbox.fit((reach, reach), (side, side))
    return image, target, whole
