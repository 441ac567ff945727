"""What holds for every attack in the registry."""

import cv2
import numpy as np
import pytest

from ad_yolo_ros.attacks.harness import threat_of
from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.data.thermal import greyed, is_grey
from ad_yolo_ros.registry import ATTACKS


@pytest.mark.parametrize("name", [*ATTACKS.built_in, "stripes"])
def test_it_changes_the_frame_within_its_bound_repeatably_and_keeps_grey_grey(name, shot, examples):
    image, target = greyed(shot.frame.image), shot.truth.box
    settings = parse(
        {"weights": "baseline", "attack": name, "budget": "5/255", "attack_steps": 25 if name == "dag" else 1}
    )
    place = patch_box(target, 0.3)

    def attacked(image, objects):
        threat, shown = threat_of(settings), image.copy()
        if not threat.is_patch:
            return threat.perturbed(image, objects, 1)
        assert threat.paste(shown, objects, 1, target, place) == place
        return shown

    changed = attacked(image, [Detection(target, "car")])
    difference, bound = cv2.absdiff(changed, image).max(axis=2), ATTACKS.load(name).bound
    assert 0 < difference.max() <= (5 if bound == "epsilon" else 255)
    assert is_grey(changed)
    assert np.array_equal(attacked(image, [Detection(target, "car")]), changed)
    if bound == "patch":
        x, y, width, height = cv2.boundingRect(difference)
        assert Box(x, y, x + width, y + height).covered_by(place) == 1
    else:
        assert attacked(image[:96, :128], []).shape == (96, 128, 3)
