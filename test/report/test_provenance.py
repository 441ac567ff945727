import shutil

import cv2
import numpy as np
import onnx
import pytest

from ad_yolo_ros.cli.main import main
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.fingerprints import Memory, fingerprint, remember
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.models.checkpoint import read_checkpoint
from support.tools import ROOT, summary


def picture(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return cv2.resize(noise, (160, 120), interpolation=cv2.INTER_CUBIC)


def examples(seeds):
    return [Example(ROOT, (), encoded=cv2.imencode(".jpg", picture(seed))[1].tobytes()) for seed in seeds]


def test_a_picture_is_recalled_after_compression_and_resizing_and_no_other_is():
    memory = Memory(remember(examples(range(10, 20)), earlier=remember(examples(range(10)))))
    recalled = [memory.recalls(fingerprint(cv2.resize(picture(seed), (320, 240)))) for seed in range(60)]
    assert recalled == [True] * 20 + [False] * 40
    assert not memory.recalls(fingerprint(np.zeros((9, 9, 3), np.uint8)))
    assert not Memory("é, and no fingerprints")


def test_what_is_remembered_of_a_large_set_stays_small():
    assert len(remember(examples(range(2000)))) <= 32 * 1024


@pytest.fixture
def cautions(tmp_path):
    def run(*words):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        assert main([*map(str, words), "--out", str(tmp_path / "out")]) == 0
        return " ".join(summary(tmp_path / "out")["cautions"])

    return run


def with_metadata(source, path, **changes):
    model = onnx.load(source)
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | changes)
    onnx.save(model, path)
    return path


def test_a_patch_knows_its_pictures_wherever_they_move_and_its_segmenter(small_set, tmp_path, cautions):
    patch, moved = tmp_path / "own.png", shutil.copytree(small_set / "images/train", tmp_path / "moved")
    through = "--weights", "baseline", "--defence", "patchzero"
    assert main(["patch", *through, "--data", str(small_set), "--steps", "1", "--batch", "1", "--out", str(patch)]) == 0
    assert small_set.parent.name.encode() not in patch.read_bytes()
    scoring = *through, "--patch", patch, "--no-controls"
    other = with_metadata(ROOT / "models/patchzero/segmenter.onnx", tmp_path / "other.onnx", retrained="yes")
    seen = cautions("replay", moved, "--frames", ":3", *scoring)
    assert ("optimised on pictures that are scored" in seen, "these defence_weights" in seen) == (True, False)
    new = cautions("evaluate", "--data", small_set, "--images", 2, *scoring, "--defence-weights", other)
    assert ("optimised on pictures that are scored" in new, "these defence_weights" in new) == (False, True)


def test_trained_weights_know_their_pictures_in_both_files(small_set, tmp_path, cautions):
    recipe = f"train --method standard --data {small_set} --steps 1 --batch 2 --crop 64 --input-size 64"
    assert main([*recipe.split(), "--out", str(tmp_path / "model")]) == 0

    assert read_checkpoint(tmp_path / "model/model.pt").notes["made_on"] == read_model(str(tmp_path / "model")).made_on
    scoring = "evaluate", "--data", small_set, "--images", 2, "--weights", tmp_path / "model"
    assert "trained on pictures that are scored" in cautions(*scoring, "--split", "train")
    assert "trained on pictures that are scored" not in cautions(*scoring)


@pytest.mark.parametrize("trained_on", ["simulator", ""])
def test_weights_that_know_only_a_simulator_are_named_on_other_pictures(small_set, tmp_path, cautions, trained_on):
    weights = with_metadata(ROOT / "models/baseline/model.onnx", tmp_path / "mine.onnx", trained_on=trained_on)
    cv2.imwrite(str(tmp_path / "photo.png"), picture(0))
    assert ("only a simulator" in cautions("replay", tmp_path / "photo.png", "--weights", weights)) == bool(trained_on)
    assert "only a simulator" not in cautions("evaluate", "--data", small_set, "--images", 2, "--weights", weights)
