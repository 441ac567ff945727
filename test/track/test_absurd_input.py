import math

from hypothesis import given
from hypothesis import strategies as st

from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.frames import STOP, Intrinsics
from ad_yolo_ros.core.records import DetectRecord, ModelInfo
from ad_yolo_ros.track.controller import Follower

CAMERA, MODEL = Intrinsics.from_fov(640, 480, 40), ModelInfo("w", "", "", "", ("car", "patch"))
CAR = Box(280, 60, 360, 130)
EDGES = st.one_of(st.floats(), st.floats(0, 480))
BOXES = st.one_of(st.just(CAR), st.builds(Box, EDGES, EDGES, EDGES, EDGES))
FOUND = st.lists(st.builds(Detection, BOXES, st.sampled_from(MODEL.classes), st.floats()), max_size=4)
SIZES = st.one_of(st.just((640, 480)), st.tuples(st.integers(), st.integers()))
STEPS_NS = st.sampled_from([10**8] * 5 + [0, 1, -(10**9), 10**17])


def seen(stamp_ns, found, size=(640, 480)):
    return DetectRecord(stamp_ns=stamp_ns, size=size, model=MODEL, detections=tuple(found))


@given(st.lists(st.tuples(STEPS_NS, FOUND, SIZES), max_size=12))
def test_no_detections_make_a_request_that_is_not_a_number_or_past_a_limit(frames):
    settings, stamp_ns = parse({}), 10**12
    controller = Follower(settings)
    for step_ns, found, size in [(1, [Detection(CAR, "car")], (640, 480)), *frames]:
        stamp_ns += step_ns
        command = controller(seen(stamp_ns, found, size), CAMERA).command
        assert math.hypot(command.forward_mps, command.left_mps, command.up_mps) <= settings.max_speed_mps
        assert abs(command.yaw_rps) <= settings.max_yaw_rate_rps
        assert step_ns > 0 or command == STOP


def test_the_target_is_kept_when_the_frame_size_changes():
    controller, other = Follower(parse({})), Box(140, 30, 180, 65)
    for number in range(8):
        gain = 1 if number < 5 else 0.5
        found = [Detection(box.scaled(gain, gain), "car") for box in (CAR, other)]
        record = controller(seen(number * 10**8, found, (int(640 * gain), int(480 * gain))), CAMERA)
    assert (record.state, record.box) == ("locked", CAR.scaled(0.5, 0.5))
