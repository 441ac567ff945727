"""Attacks one camera frame through the letterbox, any input defence and the network."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.settings import Settings
from ad_yolo_ros.data.example import name_map, stretched
from ad_yolo_ros.detect.model_file import ModelFile, checkpoint_for_attack
from ad_yolo_ros.learn.blocks import aip
from ad_yolo_ros.learn.device import best_device
from ad_yolo_ros.learn.judgement import Judgement, Labels
from ad_yolo_ros.learn.network import is_yolo, judge_of, read_network
from ad_yolo_ros.learn.overlay import letterboxed
from ad_yolo_ros.learn.pgd import Scene, dag, pgd
from ad_yolo_ros.learn.shields import shield_of


class WhiteBox:
    """On a copy of its own of the weights, in eval mode."""

    def __init__(self, model: ModelFile, settings: Settings) -> None:
        self._model, self._settings, self._shield = model, settings, shield_of(settings)
        network = read_network(checkpoint_for_attack(model)).float()
        if is_yolo(network) and not hasattr(network.model[-1], "one2one_cv2"):  # fusing would drop one of two heads
            network.fuse(verbose=False)
        self._judge = (
            judge_of(network.to(best_device(), memory_format=torch.channels_last)).eval().requires_grad_(False)
        )
        if settings.threads:
            torch.set_num_threads(settings.threads)

    def __call__(self, image: Image, objects: Sequence[Detection], rng: Generator) -> tuple[Image, float]:
        """The attacked frame, and the detector's total loss on it."""
        names = name_map((each.label for each in objects), self._model.names)
        objects = [Detection(each.box, names[each.label]) for each in objects]
        settings, scene = self._settings, self._scene(image, objects)
        with torch.random.fork_rng([]):  # Faster R-CNN samples its regions
            torch.manual_seed(int(rng.integers(2**31)))
            if settings.attack == "dag":
                pixels = dag(scene, settings.budget, settings.attack_steps, rng)
            elif settings.attack == "aip":
                boxes = [each.box for each in objects if each.label in self._model.names]
                pixels = aip(scene, boxes, settings.block_ratio, settings.attack_steps, rng)
            else:
                pixels = pgd(scene, settings.attack, settings.budget, settings.attack_steps, rng)
            loss = scene.judge(pixels).loss.item()
        return np.ascontiguousarray(pixels[0].flip(0).permute(1, 2, 0).byte().cpu().numpy()), loss

    def _scene(self, image: Image, objects: Sequence[Detection]) -> Scene:
        letterbox, device = self._model.letterbox(image.shape), best_device()
        (top, _, left, _), (rows, columns) = letterbox.borders, letterbox.scaled
        scaled = Labels.of(
            stretched(objects, columns / image.shape[1], rows / image.shape[0]), self._model.names, device
        )
        labels = [Labels(scaled.boxes + scaled.boxes.new_tensor([left, top] * 2), scaled.classes)]
        picture = np.s_[:, :, top : top + rows, left : left + columns]

        def judge(pixels: Tensor) -> Judgement:
            seen = letterboxed(pixels[0] / 255, letterbox)
            if self._shield:
                inside, seen = seen[picture], seen.clone()
                seen[picture] = self._shield(inside)[0]
            judged: Judgement = self._judge(seen, labels)
            return judged

        return Scene(torch.tensor(image, device=device).flip(2).permute(2, 0, 1)[None].float(), labels, judge)
