import json

import pytest
import torch

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.images import image_files, read_image
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.models.checkpoint import read_checkpoint, write_checkpoint
from ad_yolo_ros.training.calibration import calibrate
from support.tools import ROOT, ad_yolo


def alerts(weights, folder):
    detector = Detector(str(weights), parse({}))
    return [any(each.is_a("patch") for each in detector.detect(read_image(file))) for file in image_files(folder)]


def test_a_jumpy_model_is_calmed_on_a_sets_val_split_and_keeps_its_other_classes(data, tmp_path):
    network, rears = read_checkpoint(ROOT / "models/ad-yolo-plus/model.pt"), data / "vehicles/openimages-rears"
    for branch in network.head.cv3:
        branch[-1].bias.data[-1] += 6
    write_checkpoint(network, jumpy := tmp_path / "jumpy.pt")
    ad_yolo("calibrate", "--weights", jumpy, "--data", rears, "--alert-rate", 0.12, "--out", tmp_path / "calm")
    result = json.loads((tmp_path / "calm/calibration.json").read_text())
    assert (result["images"], result["alerts_before"] > 15) == (26, True)
    assert 1 <= sum(alerts(tmp_path / "calm", rears / "images/val")) == result["alerts_after"] <= 2  # 3 / 27 < 0.12
    before, after = (read_checkpoint(file).state_dict() for file in (jumpy, tmp_path / "calm/model.pt"))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert len(changed) == 3
    assert all(torch.equal(before[name][:-1], after[name][:-1]) for name in changed)


def test_scores_are_never_raised(data, tmp_path):
    _, result = calibrate(parse({"out": str(tmp_path)}), [data / "video/test_images"], 0.5)
    assert result.shift == 0


@pytest.mark.parametrize(
    ("weights", "cause"),
    [("baseline", "no patch class"), ("ad-yolo-plus", "needs 199 clean pictures, and there are 6")],
)
def test_what_cannot_be_calibrated_is_refused_and_leaves_nothing(data, tmp_path, weights, cause):
    with pytest.raises(UserError, match=cause):
        calibrate(parse({"weights": weights, "out": str(tmp_path / "out")}), [data / "video/test_images"], 0.005)
    assert not (tmp_path / "out").exists()
