import numpy as np
import pytest

from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.track.identity import TargetTracker

SIZE, TENTH = (640, 480), 100_000_000


def follow(frames, **options):
    tracker = TargetTracker(0.7, **options)
    return [tracker.update(boxes, SIZE, i * TENTH) for i, boxes in enumerate(frames)]


def car(x, y=240):
    return Box.around(x, y, 80, 50)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("hidden", ["neither", "target", "other", "merged"])
@pytest.mark.parametrize("mends", [False, True])
def test_the_target_keeps_its_identity_through_a_crossing(hidden, seed, mends):
    rng, frames = np.random.default_rng(seed), []
    for i in range(32):
        target, other = car(300 + 8 * i + rng.normal(0, 1)), car(540 - 8 * i + rng.normal(0, 1), 243)
        union = Box(min(target.x1, other.x1), target.y1, max(target.x2, other.x2), other.y2)
        shown = {"neither": [other, target], "target": [other], "other": [target], "merged": [union]}[hidden]
        frames.append(shown if target.iou(other) > 0.4 else [other, target])
    assert follow(frames, mends=mends)[-1] == ("locked", target)


def test_a_neighbour_is_not_taken_for_a_target_that_has_vanished():
    results = follow([[car(320), car(390)]] * 5 + [[car(390)]] * 40)
    assert [state for state, _ in results] == ["locked"] * 5 + ["coasting"] * 7 + ["lost"] * 33


def test_a_car_that_drives_through_the_place_of_a_lost_target_is_not_taken():
    results = follow([[car(320)]] * 5 + [[]] * 30 + [[car(600 - 10 * i)] for i in range(50)])
    assert {state for state, _ in results[15:]} == {"lost"}


def test_a_target_that_shows_again_where_it_vanished_is_taken_up():
    assert follow([[car(320)]] * 5 + [[]] * 50 + [[car(325)]] * 3)[-1] == ("locked", car(325))


def test_in_a_recording_the_locator_moves_on_to_the_next_vehicle():
    assert follow([[car(320)]] * 5 + [[]] * 10 + [[car(50, 50)]], moves_on=True)[-1] == ("locked", car(50, 50))


def test_several_boxes_on_one_vehicle_do_not_cost_the_lock():
    left, right, whole = Box(120, 140, 490, 370), Box(255, 145, 625, 425), Box(150, 145, 625, 410)
    results = follow([[left]] * 3 + [[left, right]] * 5 + [[right, whole]] * 5 + [[right]] * 12)
    assert {state for state, _ in results} == {"locked"}


def test_a_target_that_is_cut_in_two_is_followed_whole_and_its_neighbour_is_left_out():
    whole, left, right, neighbour = Box(220, 200, 420, 270), Box(220, 200, 310, 270), Box(340, 202, 420, 270), car(470)
    frames = [[whole, neighbour]] * 4 + [[left, neighbour]] * 2 + [[right, left, neighbour]] * 9
    assert follow(frames, mends=True)[-1] == ("locked", whole)


def test_a_target_of_which_only_a_piece_was_left_is_taken_up_whole():
    whole, piece, again = Box(222, 115, 415, 198), Box(330, 100, 416, 185), Box(70, 121, 285, 215)
    assert follow([[whole]] * 5 + [[piece]] + [[]] * 30 + [[again]] * 3)[-1] == ("locked", again)


def test_a_car_that_comes_out_from_behind_the_target_is_no_piece_of_it():
    tracker, target = TargetTracker(0.7, mends=True), Box(110, 170, 350, 315)
    for number in range(30):
        other = [Box(320, 174, 340 + 10 * (number - 5), 262)] if number > 5 else []
        assert tracker.update([target, *other], (640, 480), number * 10**8) == ("locked", target)


@pytest.mark.parametrize("pieces", [1, 2])
def test_a_target_of_which_only_pieces_were_seen_for_long_is_taken_up_when_it_shows_whole(pieces):
    tracker, whole = TargetTracker(0.7), Box(60, 210, 365, 400)
    seen = [Box(280, 230, 360, 350), Box(65, 215, 230, 390)][:pieces]
    for number in range(100):
        assert tracker.update(seen, (640, 480), number * 10**8) == ("locked", seen[0])
    for number in range(100, 115):
        found = tracker.update([whole], (640, 480), number * 10**8)
    assert found == ("locked", whole)
