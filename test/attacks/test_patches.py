import shutil

import cv2
import numpy as np
import pypdf
import pytest
import torch

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.patch.ascent import non_printability, total_variation
from ad_yolo_ros.attacks.patch.eot import QUICK, Placing, Views, draw_views, view_of
from ad_yolo_ros.attacks.patch.files import load_patch
from ad_yolo_ros.attacks.patch.objectives import OBJECTIVES, Sighting
from ad_yolo_ros.attacks.patch.optimizer import _best_of_each, _Progress, doubts_of, optimise_patch, still_falling
from ad_yolo_ros.attacks.patch.ranges import follower_px, shared_out
from ad_yolo_ros.attacks.patch.scenes import Scenes
from ad_yolo_ros.attacks.patch.victim import Victim
from ad_yolo_ros.config.recipes import PatchRecipe
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.preprocess import Letterbox
from ad_yolo_ros.metrics.outcomes import outcome_of
from ad_yolo_ros.report.results import Run, Trial
from ad_yolo_ros.runner.pipeline import build_attacker
from support.tools import ROOT, ad_yolo, summary


def tensor(image):
    return torch.from_numpy(image).flip(2).permute(2, 0, 1) / 255


def test_the_smoothness_and_printability_terms():
    stripes = torch.tensor([0.0, 1.0]).repeat(3, 4, 2)
    assert (total_variation(stripes), total_variation(torch.ones(3, 4, 4))) == (1, 0)
    assert non_printability(torch.full((3, 2, 2), 0.36)) == pytest.approx(0, abs=1e-3)
    assert non_printability(torch.zeros(3, 2, 2)) == pytest.approx(0.08 * 3**0.5)


def test_a_patch_from_an_unlabelled_video_blinds_a_stock_onnx_model_where_squares_do_not(data, coco_model, tmp_path):
    video, patch = data / "video/test_video.mp4", tmp_path / "patch.png"
    white_car = ("--target-box", "1005,405,1190,497")  # the replay follows the black one, which is nearer the centre
    ad_yolo(
        "patch",
        "--weights",
        coco_model,
        "--data",
        video,
        *white_car,
        "--steps",
        120,
        "--batch",
        3,
        "--size",
        32,
        "--out",
        patch,
    )
    assert load_patch(str(patch)).against == (read_model(coco_model).sha256,)
    ad_yolo("replay", video, "--weights", coco_model, "--patch", patch, "--frames", ":16", "--out", tmp_path / "run")
    result = summary(tmp_path / "run")
    assert result["attack_success_rate"] >= 0.5 + max(
        control["attack_success_rate"] for control in result["controls"].values()
    )


@pytest.mark.parametrize("angle_deg", [0, 20, -135])
@pytest.mark.parametrize("box", [Box(10, 20, 21, 31), Box(5, 5, 37, 37), Box(30, 10, 105, 85), Box(-9, 70, 31, 110)])
def test_the_differentiable_patch_has_the_live_compositors_pixels(box, angle_deg):
    """It turns the patch after the letterbox and not before, and blends an edge pixel as if the picture were smooth."""
    rng = np.random.default_rng(0)
    image = cv2.resize(rng.integers(0, 256, (3, 4, 3), np.uint8), (120, 90))
    patch = cv2.resize(rng.integers(0, 256, (4, 4, 3) if angle_deg else (32, 32, 3), np.uint8), (32, 32))
    letterbox = Letterbox.fit((90, 120), (96, 96))
    view = Views.of([view_of(image, letterbox, box, box, 32, 0, (angle_deg, None) if angle_deg else None)])
    ours, before = view.showing(tensor(patch)[None])[0], tensor(letterbox.apply(image))
    paste(image, patch, box, angle_deg)
    live = tensor(letterbox.apply(image))
    if angle_deg:
        assert (ours - live).abs().sum() < 0.2 * (before - live).abs().sum()
    else:
        assert (ours - live).abs().max() <= 3 / 255


TARGET, PATCH = Box(0, 0, 100, 100), Box(23, 23, 77, 77)
NAMES = ["car", "truck", "patch"]
ANSWERS = {
    "found": [(TARGET, 0)],
    "alert": [(PATCH, 2)],
    "nothing": [],
    "truck": [(TARGET, 1)],
    "small": [(Box(25, 25, 75, 75), 0)],
    "large": [(Box(-50, -50, 150, 150), 0)],
}


@pytest.mark.parametrize(
    ("objective", "wins"),
    [
        ("hide", {"alert", "nothing", "truck"}),
        ("evade", {"nothing", "truck"}),
        ("misclassify", {"truck"}),
        ("shrink", {"small"}),
        ("grow", {"large"}),
        ("miss", {"alert", "nothing", "truck", "small", "large"}),
    ],
)
def test_an_objectives_loss_is_low_for_just_the_answers_that_it_is_after(objective, wins):
    places = torch.tensor([[TARGET], [PATCH]], dtype=torch.float32)

    def loss(answer, target="car"):
        boxes = torch.tensor([TARGET, PATCH, *(box for box, _ in answer)], dtype=torch.float32)
        scores = torch.full((len(boxes), 3), 0.001)
        for row, (_, column) in enumerate(answer, start=2):
            scores[row, column] = 0.95
        return OBJECTIVES[objective](Sighting.of((boxes[None], scores[None]), NAMES, target, *places))

    assert {name for name, answer in ANSWERS.items() if loss(answer) < 0.8} == wins
    assert loss(ANSWERS["truck"], "vehicle") >= 0.95 * loss(ANSWERS["found"])


def test_a_run_doubts_itself_for_each_of_three_reasons():
    noise = np.random.default_rng(0).normal(0, 0.3, 1000)
    flat, falling = (list(curve + noise) for curve in (np.ones(1000), np.linspace(2, 1, 1000)))
    assert (still_falling(flat), still_falling(falling), still_falling(flat[:20])) == (False, True, True)
    controls = {"grey": Trial(3, 0.1), "noise": Trial(3, 0.3)}
    assert doubts_of(Run("noise", flat, missed=0.6), controls) == []
    assert doubts_of(Run("noise", falling, dead_steps=900, missed=0.3), controls) == [
        "its loss was still falling after 1000 steps",
        "the gradient was zero in 900 of its 1000 steps",
        "it did no better than a square of noise",
    ]


def test_an_interrupted_patch_resumes_to_the_same_pixels(small_set, tmp_path, interrupt):
    recipe, settings = PatchRecipe(("baseline",), steps=3, batch=2, restarts=2), parse({"source": str(small_set)})
    with pytest.raises(KeyboardInterrupt):
        optimise_patch(recipe, settings, tmp_path / "broken.png")
    outcomes = [optimise_patch(recipe, settings, tmp_path / name) for name in ("broken.png", "whole.png")]
    assert interrupt == [1, 2, 3] * 4
    assert outcomes[0].runs == outcomes[1].runs
    assert (tmp_path / "broken.png").read_bytes() == (tmp_path / "whole.png").read_bytes()


def test_each_patch_of_a_set_is_from_the_restart_that_is_best_for_it():
    done = _Progress()
    done.runs = [Run("a", by_patch=[[3, 0.1], [1, 0.9], [1, 0.5]]), Run("b", by_patch=[[2, 0.7], [1, 0.8], [2, 0.5]])]
    done.results = [torch.zeros(3), torch.ones(3)]
    best, kept = _best_of_each(done, 1, lambda _: (Trial(1, 0.7), []))
    assert (kept.tolist(), best.missed) == ([1, 0, 0], 0.7)


def test_the_best_restart_against_two_models_is_kept_with_its_doubts_and_prints_at_its_size(small_set, tmp_path):
    weights, out = ("baseline", "ad-yolo-plus"), tmp_path / "p.png"
    options = "--start", "grey", "baseline", "--steps", 4, "--batch", 2, "--rate", 0.01, "--print-cm", 50
    done = ad_yolo("patch", "--weights", *weights, "--data", small_set, *options, "--out", out)
    assert "from baseline (kept)" in done.stdout
    patch = load_patch(str(out))
    assert {read_model(name).sha256 for name in weights} <= set(patch.against)
    assert "still falling" in patch.doubts[0]
    assert (tmp_path / "p-loss.svg").exists()
    (page,) = pypdf.PdfReader(tmp_path / "p.pdf").pages
    (picture,), drawn = page["/Resources"]["/XObject"].values(), []
    page.extract_text(visitor_operand_before=lambda name, _, matrix, __: name == b"Do" and drawn.append(matrix))
    ((across, _, _, up, _, _),) = drawn
    assert (across, abs(up)) == pytest.approx((50 / 2.54 * 72,) * 2, rel=0.002)
    assert picture.get_object().get_data() == patch.pixels[:: 1 if up > 0 else -1, :, ::-1].tobytes()


@pytest.mark.parametrize("placing", [Placing(), Placing(decal=True)])
def test_views_and_penalties_stay_on_the_patchs_device(small_set, placing):
    """torch's meta device stands in for a GPU: it too refuses to be mixed with tensors on the CPU."""
    victim, scenes = Victim.of_file(read_model("baseline")), Scenes.of_source(parse({"source": str(small_set)}), None)
    patch, rng = torch.rand(2, 3, 16, 16, device="meta", requires_grad=True), np.random.default_rng(0)
    drawn = draw_views(rng, [(0, scenes), (1, scenes)] * 4, 16, victim, placing, QUICK)
    total = sum(views.to(patch.device).showing(patch).sum() for views in drawn)
    (total + total_variation(patch) + non_printability(patch)).backward()
    assert patch.grad.device.type == "meta"


def test_by_default_a_set_covers_the_followers_sizes_and_each_patch_sees_its_own(small_set):
    """A 40° lens has a focal length of 527 input pixels: the car's end is 43 at 20 m, and its side 271 at 5 m."""
    settings, victim = parse({"source": str(small_set)}), Victim.of_file(read_model("baseline"))
    builds, lines, shares = shared_out(Scenes.of_source(settings, None), (288, 384), follower_px(settings, (288, 384)))
    sizes = sorted({build.px for build in builds})
    assert sizes[0] < 43 * 1.5 < 230 / 1.5 < sizes[-1]
    assert max(np.divide(sizes[1:], sizes[:-1])) < 2.15
    assert sum(shares) == pytest.approx(1)
    for build, line in zip(builds, lines, strict=True):
        (views,) = draw_views(np.random.default_rng(0), [(0, line)] * 8, 8, victim, Placing(), ())
        seen = (views.targets[:, 2:] - views.targets[:, :2]).prod(dim=1).sqrt()
        assert 1 / 1.45 < seen.median() / build.px < 1.45


def test_patch_pgd_hides_what_a_grey_square_does_not_and_stays_inside_its_square(shot):
    detector, found = Detector("baseline", parse({"target": "vehicle"})), {}
    for name, threat in (("grey", {"patch": "grey"}), ("pgd", {"attack": "patch-pgd", "attack_steps": 30})):
        settings = parse({"weights": "baseline", "target": "vehicle", "patch_start_s": 0} | threat)
        attacker = build_attacker(settings, has_truth=True)
        if name == "pgd":
            attacker._threat.attack._known = []  # from grey, with no help from the shipped patch
        for number in range(3):
            frame, record = attacker(Frame(number * 10**8, shot.frame.image))
        x, y, width, height = cv2.boundingRect(cv2.absdiff(frame.image, shot.frame.image).max(axis=2))
        assert Box(x, y, x + width, y + height) == record.patch_box
        assert record.patch_box.area == pytest.approx(0.3 * shot.truth.box.area, rel=0.15)
        found[name] = outcome_of(detector.detect(frame.image), shot.truth.box, "vehicle")[0]
    assert found["grey"] == "detected" != found["pgd"]


def test_a_folder_named_like_a_shipped_model_is_what_is_attacked(small_set, tmp_path):
    shutil.copytree(ROOT / "models/ad-yolo-plus", tmp_path / "baseline")
    options = "--data", small_set, "--steps", 1, "--batch", 1, "--out", "p.png"
    ad_yolo("patch", "--weights", "./baseline", *options, cwd=tmp_path)
    assert read_model("ad-yolo-plus").sha256 in load_patch(str(tmp_path / "p.png")).against
