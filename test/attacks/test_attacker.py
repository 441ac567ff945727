import cv2
import numpy as np
import pytest

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.patch.files import Build, load_patch, patch_of, save_patch
from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Frame
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.runner.pipeline import build_attacker

TENTH = 100_000_000


def attacker(**given):
    return build_attacker(parse({"weights": "baseline", "patch": "grey", **given}), has_truth=True)


def test_the_patch_is_a_centred_square_with_its_share_of_the_area():
    assert patch_box(Box(100, 50, 220, 150), 0.3) == (130, 70, 190, 130)  # 0.3 × 120 × 100 = 60²


def test_a_patch_at_the_edge_is_cut_and_not_squeezed():
    image, patch = np.zeros((10, 10, 3), np.uint8), np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    assert paste(image, patch, Box(-2, 7, 2, 11)) == (0, 7, 2, 10)
    assert (image[7:, :2] == patch[:3, 2:]).all()
    assert image.sum() == patch[:3, 2:].sum()


def test_the_patch_comes_on_at_half_a_second_on_the_target_and_spares_the_clean_frame(shot):
    attack, before = attacker(), shot.frame.image.copy()
    results = [attack(Frame(i * TENTH, shot.frame.image)) for i in range(6)]
    assert [record.patch_box is not None for _, record in results] == [False] * 5 + [True]
    frame, record = results[-1]
    assert record.patch_box.area / shot.truth.box.area == pytest.approx(0.3, abs=0.04)
    assert record.patch_box.centre == pytest.approx(shot.truth.box.centre, abs=4)
    x1, y1, x2, y2 = map(int, record.patch_box)
    assert (frame.image[y1:y2, x1:x2] == 128).all()
    assert (shot.frame.image == before).all()


def test_without_a_locator_box_the_last_one_is_held_for_half_a_second(shot):
    attack = attacker(patch_start_s=0)
    first = attack(Frame(0, shot.frame.image))[1]
    blind = [attack(Frame(i * TENTH, np.zeros_like(shot.frame.image)))[1] for i in range(1, 8)]
    assert [record.patch_box for record in blind] == [first.patch_box] * 5 + [None] * 2
    assert all(record.on and record.located is None for record in blind)


def test_a_background_patch_moves_about_and_never_touches_the_target(shot):
    attack = attacker(patch_start_s=0, placement="background")
    boxes = [attack(Frame(i * TENTH, shot.frame.image))[1].patch_box for i in range(20)]
    assert len(set(boxes)) == 20
    assert max(box.iou(shot.truth.box) for box in boxes) < 0.02


@pytest.mark.parametrize("name", ["baseline", "ad-yolo-plus"])
def test_each_shipped_patch_was_made_against_the_shipped_weights_of_its_name(name):
    assert read_model(name).sha256 in load_patch(name).against


def test_the_locator_knows_the_target_again_in_another_place(shot):
    attack = attacker(patch_start_s=0)
    first = attack(Frame(0, shot.frame.image))[1].patch_box
    attack(Frame(30 * TENTH, np.zeros_like(shot.frame.image)))
    again = attack(Frame(31 * TENTH, np.roll(shot.frame.image, 200, axis=1)))[1].patch_box
    assert again.centre == pytest.approx((first.centre[0] + 200, first.centre[1]), abs=4)


def test_the_simulator_gets_the_patch_that_was_made_for_it(tmp_path, monkeypatch):
    (tmp_path / "baseline").mkdir()
    for name, grey in (("patch.png", 1), ("patch-simulator.png", 2)):
        cv2.imwrite(str(tmp_path / "baseline" / name), np.full((4, 4, 3), grey, np.uint8))
    monkeypatch.setattr("ad_yolo_ros.attacks.patch.files.shipped", lambda _: tmp_path)
    found = (patch_of(parse({"patch": "baseline", "source": each})) for each in (str(tmp_path), "builtin"))
    assert [each.pixels.max() for each in found] == [1, 2]


def test_of_a_set_the_attacker_takes_the_patch_for_the_boxs_size_and_shape(tmp_path):
    builds = [Build(30, 1), Build(30, 2), Build(90, 1), Build(90, 2), Build(200, 1)]
    greys = [10, 20, 30, 40, 30]
    members = [(build, np.full((8, 8, 3), grey, np.uint8)) for build, grey in zip(builds, greys, strict=True)]
    save_patch(tmp_path / "set.png", members, (288, 384), [], {})
    patch, frame = load_patch(str(tmp_path / "set.png")), np.zeros((576, 768, 3), np.uint8)
    sizes = (50, 55), (100, 45), (150, 160), (300, 140), (440, 400)  # twice those in the input
    assert [patch.for_target(frame, Box(0, 0, *size))[0, 0, 0] for size in sizes] == greys
    assert cv2.imread(str(tmp_path / "set.png")).tolist() == members[0][1].tolist()
    data = (tmp_path / "set.png").read_bytes()
    (tmp_path / "cut.png").write_bytes(data[: data.rindex(b"fcTL")])
    with pytest.raises(UserError, match=r"lost some of its pictures|not an image"):
        load_patch(str(tmp_path / "cut.png"))
