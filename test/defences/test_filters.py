import cv2
import numpy as np
import pytest
import torch

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.images import read_image
from ad_yolo_ros.defences.base import defence_of
from ad_yolo_ros.defences.jedi import local_entropy
from ad_yolo_ros.detect.identify import CHECK_FRAMES
from ad_yolo_ros.detect.preprocess import Letterbox
from ad_yolo_ros.models.tensors import as_pixels
from support.tools import ROOT, ad_yolo, rows, summary

DEFENCES = ["lgs", "jedi", "patchzero"]
PATCH = np.s_[120:168, 170:218]


@pytest.fixture
def patched():
    image = Letterbox.fit((480, 640), (288, 384)).apply(read_image(CHECK_FRAMES / "1.jpg"))
    rng = np.random.default_rng(0)
    noise = np.clip(rng.integers(0, 256, (48, 48, 1)) + rng.normal(0, 40, (48, 48, 3)), 0, 255).astype(np.uint8)
    paste(image, noise, Box(170, 120, 218, 168))
    return image


@pytest.mark.parametrize("defence", DEFENCES)
def test_a_filter_changes_a_square_of_noise_and_leaves_most_else(patched, defence):
    changed = np.abs(defence_of(parse({"defence": defence})).filter(patched).astype(int) - patched).max(axis=2) > 8
    assert changed[PATCH].mean() > 0.8
    assert changed.mean() < 0.15


@pytest.mark.parametrize("defence", DEFENCES)
def test_the_attacker_sees_the_real_filters_pixels_and_gets_a_gradient_on_the_patch(patched, defence):
    settings = parse({"defence": defence})
    image = (torch.from_numpy(patched[..., ::-1].copy()).permute(2, 0, 1)[None] / 255).requires_grad_(True)
    filtered, suspect = defence_of(settings).surrogate()(image)
    assert np.array_equal(as_pixels(filtered[0]), defence_of(settings).filter(patched))
    assert suspect[0, 0][PATCH].mean() > 2 * suspect.mean()
    for output in (filtered, suspect):
        (gradient,) = torch.autograd.grad(output.square().sum(), image, retain_graph=True)
        assert gradient.isfinite().all()
        assert (gradient[0].abs().sum(dim=0)[PATCH] > 0).float().mean() > 0.5


@pytest.mark.parametrize("defence", DEFENCES)
@pytest.mark.parametrize("shape", [(3, 384), (37, 5), (64, 64)])
def test_a_filter_takes_a_flat_picture_of_any_shape(defence, shape):
    flat = np.full((*shape, 3), 90, np.uint8)
    assert defence_of(parse({"defence": defence})).filter(flat).shape == flat.shape


def test_lgs_dims_by_the_scaled_gradient_and_spares_a_lone_edge():
    lgs = defence_of(parse({"defence": "lgs"})).filter
    stripes = np.tile(np.array([100, 100, 200, 200], np.uint8)[:, None], (40, 10, 3))
    assert lgs(stripes)[10:30, 10:30].max() == 0
    dot = np.full((40, 40, 3), 100, np.uint8)
    dot[20, 20] = 255
    assert np.array_equal(lgs(dot), dot)


def test_local_entropy_is_in_bits():
    assert local_entropy(np.zeros((16, 16), np.uint8), 4).max() == 0
    levels = np.arange(24 * 24).reshape(24, 24)
    assert local_entropy((levels // 24 * 9 + levels % 24 % 9).astype(np.uint8), 4)[2, 2] == pytest.approx(np.log2(81))


def test_a_detector_is_no_segmenter():
    with pytest.raises(UserError, match="not a patch segmenter"):
        defence_of(parse({"defence": "patchzero", "defence_weights": str(ROOT / "models/baseline/model.onnx")}))


def test_replay_behind_a_defence_says_so_and_doubts_a_patch_that_was_not_made_through_it(data, tmp_path):
    photo = cv2.imread(str(min(data.glob("video/test_images/*.jpg"))))
    cv2.imwrite(str(tmp_path / "1.png"), photo[300:588, 896:])  # one near car
    for defence in ("none", "patchzero"):
        arguments = "--weights", "baseline", "--patch", "baseline", "--no-controls", "--defence", defence
        done = ad_yolo("replay", tmp_path / "1.png", *arguments, "--out", tmp_path / defence)
    assert "behind patchzero" in done.stdout
    assert "not optimised through patchzero" in done.stdout
    assert summary(tmp_path / "patchzero")["recall"] > summary(tmp_path / "none")["recall"]
    places = [[row["patch_x1"] for row in rows(tmp_path / name)] for name in ("none", "patchzero")]
    assert places[0] == places[1]  # the attacker's locator has no filter
