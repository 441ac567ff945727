from ad_yolo_ros.metrics.rows import Row
from ad_yolo_ros.metrics.summary import figures


def test_a_blind_stretch_goes_on_through_dropped_frames_and_ends_where_the_target_leaves():
    outcomes = [
        "detected",
        "hidden",
        "dropped",
        "misclassified",
        "detected",
        "hidden",
        "hidden",
        "no_target",
        "no_target",
        "hidden",
    ]
    rows = [Row(number, number, number / 10, outcome) for number, outcome in enumerate(outcomes)]
    rows[3].misclassified_as = "kite"
    found = figures(rows, 10, threat_named=False)
    assert (found["longest_blind_s"], found["misclassified_as"]) == (0.3, {"kite": 1})
