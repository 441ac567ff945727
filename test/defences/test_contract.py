"""What holds for every defence in the registry."""

import numpy as np
import pytest

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.registry import DEFENCES


@pytest.mark.parametrize("name", [*DEFENCES.built_in, "mirror"])
def test_it_keeps_a_clean_target_leaves_the_frame_alone_and_takes_any_picture(name, shot, examples):
    settings, image = parse({"weights": "baseline", "defence": name, "target": "vehicle"}), shot.frame.image.copy()
    detector = Detector("baseline", settings)
    answers = [detector.detect(image) for _ in range(4)]
    assert all(max(each.box.iou(shot.truth.box) for each in found) > 0.7 for found in answers)
    assert np.array_equal(image, shot.frame.image)
    again = Detector("baseline", settings, detector.bare)
    assert [again.detect(image) for _ in range(4)] == answers
    assert detector.defence.stateful or len(set(answers)) == 1
    for shape in ((3, 384), (37, 5), (1080, 1920), (1, 1)):
        found = detector.detect(np.full((*shape, 3), 90, np.uint8))
        assert all(each.box.covered_by(Box(0, 0, shape[1] + 1e-6, shape[0] + 1e-6)) == 1 for each in found)
