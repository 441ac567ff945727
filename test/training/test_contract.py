"""What holds for every training method in the registry."""

from pathlib import Path

import onnx
import pytest
import torch

from ad_yolo_ros.config.recipes import Recipe
from ad_yolo_ros.models.checkpoint import read_checkpoint
from ad_yolo_ros.registry import METHODS
from ad_yolo_ros.training import pool
from ad_yolo_ros.training.command import train
from support.tools import YOLO_SIM


@pytest.mark.parametrize("name", [*(name for name in METHODS.built_in if name not in ("cls", "loc")), "noisy"])
def test_it_resumes_to_the_same_result_and_takes_kgat(name, small_set, tmp_path, interrupt, examples, monkeypatch):
    """`cls` and `loc` are the class of `mtd`, and its two halves."""
    method = METHODS.load(name)
    monkeypatch.setattr(pool, "ROUND_STEPS", 2)
    monkeypatch.setattr("ad_yolo_ros.training.command.retention", lambda *_: {})
    recipe = Recipe(
        name, (str(small_set),), YOLO_SIM, ("noise",) * method.takes_patches, steps=3, batch=2, crop=64, attack_steps=1,
        kgat="on" * method.trains_detector, input_size=(96, 128),
    )  # fmt: skip
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "broken")
    folders = [train(recipe, tmp_path / each) for each in ("broken", "whole")]
    assert interrupt == [1, 2, 3] * 2
    one, other = (onnx.load(next(folder.glob("*.onnx"))).graph for folder in folders)
    assert one == other
    assert not list(folders[0].glob("*.resume"))
    if method.trains_detector:
        assert len({(folder / "kgat.csv").read_text() for folder in folders}) == 1
        before, after = (next(read_checkpoint(file).parameters()) for file in (Path(YOLO_SIM), folders[0] / "model.pt"))
        assert not torch.equal(before, after)
