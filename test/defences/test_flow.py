"""Double masking's track: what a patch can do to its optical flow, and to its corrections."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.attacks.compositor import paste
from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.defences.double_mask.flow import Flow
from ad_yolo_ros.defences.double_mask.masks import guarded_spans
from ad_yolo_ros.defences.double_mask.motion import Motion
from ad_yolo_ros.defences.double_mask.verifier import Answers

NOISE = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8), (96, 96))


def zoomed(shot, scale, right, down):
    matrix = np.array([[scale, 0, right + (scale - 1) / 2], [0, scale, down + (scale - 1) / 2]])
    return cv2.warpAffine(shot.frame.image, matrix, (640, 480)), shot.truth.box.scaled(scale, scale).moved(right, down)


@pytest.mark.parametrize("offset", [(0, 0), (0.22, 0.2), (-0.22, -0.2)])
@pytest.mark.parametrize("scroll", [0, 3])
def test_it_follows_the_car_and_not_a_picture_that_scrolls_on_it(shot, offset, scroll):
    flow = None
    for number in range(12):
        image, target = zoomed(shot, 1.3 + 0.01 * number, -90 - 2 * number, -40)
        paste(image, np.roll(NOISE, scroll * number, axis=1), patch_box(target, 0.3, offset))
        if flow is None:
            flow, box, first = Flow(image, target, 0), target, target
        else:
            box = flow.step(image, box, guarded_spans(box, 0.3)).of(box)
    assert box.iou(target) > 0.9 > 0.8 > first.iou(target)


def test_it_has_no_answer_for_another_scene(shot):
    box = shot.truth.box
    elsewhere = np.ascontiguousarray(shot.frame.image[::-1])
    assert Flow(shot.frame.image, box, 0).step(elsewhere, box, guarded_spans(box, 0.3)) is None


@given(st.lists(st.floats(-60, 60), min_size=4, max_size=4))
def test_no_answers_outside_one_honest_row_move_a_box_that_is_right(shot, lie):
    image, box = shot.frame.image, shot.truth.box
    table = np.full((4, 4, 4), np.add(box, lie))
    table[2] = table[:, 2] = box
    motion = Motion(image, box, 0)
    for number in range(1, 6):
        motion.update(image, Answers(table, np.ones((4, 4)), box, guarded_spans(box, 0.3)), number / 10, None)
    assert motion.box == pytest.approx(box, abs=0.2)


def test_a_box_that_all_single_masks_find_too_small_grows(shot):
    image, box = shot.frame.image, shot.truth.box
    small = Box.around(*box.centre, 0.7 * box.width, 0.7 * box.height)
    table = np.full((4, 4, 4), small)
    table[range(4), range(4)] = box
    motion = Motion(image, small, 0)
    for number in range(1, 6):
        motion.update(image, Answers(table, np.ones((4, 4)), small, guarded_spans(small, 0.3)), number / 10, None)
    assert motion.box.iou(box) > 0.7 > 0.5 > small.iou(box)
