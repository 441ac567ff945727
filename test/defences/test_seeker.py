"""Tries to break ObjectSeeker's certificates."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ad_yolo_ros.attacks.placement import patch_box
from ad_yolo_ros.core.boxes import Box
from ad_yolo_ros.defences.objectseeker import PLACES, Blanked, Certificate, blanked_passes, half_planes, seek

WIDTH, HEIGHT, LINES, PATCH = 30, 24, 5, 255


def boxes(least=1):
    return st.builds(
        lambda x, y, w, h: Box(x, y, min(WIDTH, x + w), min(HEIGHT, y + h)),
        st.integers(0, WIDTH - least), st.integers(0, HEIGHT - least), st.integers(least, 16), st.integers(least, 14),
    )  # fmt: skip


def place_of(square, target):
    near = Box(target.x1 - 3, target.y1 - 2.4, target.x2 + 3, target.y2 + 2.4)
    return "over" if square.intersection(target).area else "close" if square.intersection(near).area else "far"


def squares(target, ratio, place):
    """Every one that shows in the picture."""
    centred = patch_box(target, ratio)
    side = centred.width
    corners = itertools.product(range(1 - side, WIDTH), range(1 - side, HEIGHT))
    found = (Box(x, y, x + side, y + side) for x, y in corners)
    return [centred] if place == "centre" else [square for square in found if place_of(square, target) == place]


@settings(max_examples=150)
@given(boxes(4), st.floats(0.1, 0.5), st.sampled_from([0, 0.3]), st.floats(0.2, 1), st.integers(0, 3), st.data())
def test_no_patch_hides_a_certified_object_whatever_it_makes_the_detector_say(target, ratio, cover, needs, slack, data):
    lies = data.draw(st.lists(boxes(), max_size=3))

    def detect(image):
        """Honest, if loose, unless it sees one pixel of the patch. Then it says what does most harm."""
        if (image == PATCH).any():
            return lies if (image == 0).any() else decoys
        rows, columns = np.nonzero(image[..., 0] == 200)
        if len(rows) < needs * target.area:
            return []
        return [Box(columns.min() - slack, rows.min(), columns.max() + 1, rows.max() + 1 + slack)]

    picture = np.full((HEIGHT, WIDTH, 3), 100, np.uint8)
    picture[target.y1 : target.y2, target.x1 : target.x2] = 200
    passes = blanked_passes(picture, detect, LINES)
    certificate = Certificate.of(target, (WIDTH, HEIGHT), passes, cover)
    # Boxes that cover just enough of the honest ones to have them dropped, from the side where they overhang.
    honest = {box for each in passes for box in each.boxes}
    pruning = [Box(box.x1, box.y1, box.x1 + 0.601 * box.width, box.y2) for box in sorted(honest)]
    decoys = data.draw(st.sampled_from([[], lies, pruning, pruning[:1]]))
    for place in PLACES:
        if certificate.holds(ratio, place) and (options := squares(target, ratio, place)):
            square = data.draw(st.sampled_from(options)).intersection(Box(0, 0, WIDTH, HEIGHT))
            patched = picture.copy()
            patched[square.y1 : square.y2, square.x1 : square.x2] = PATCH
            answer = seek(detect(patched), blanked_passes(patched, detect, LINES))
            assert max(map(target.covered_by, answer), default=0) > cover


@given(boxes(4), st.floats(0.1, 0.5), st.sets(st.sampled_from(half_planes(WIDTH, HEIGHT, LINES)), max_size=6))
def test_a_certificate_holds_exactly_when_every_square_is_inside_a_safe_half(target, ratio, safe):
    certificate, frame = Certificate(target, (WIDTH, HEIGHT), tuple(safe)), Box(0, 0, WIDTH, HEIGHT)
    for place in PLACES:
        shown = [square.intersection(frame) for square in squares(target, ratio, place)]
        assert certificate.holds(ratio, place) == all(any(s.covered_by(half) == 1 for half in safe) for s in shown)


@pytest.mark.parametrize(
    ("box", "cover", "certified"),
    [
        (Box(0, 0, 10, 10), 0.59, True),
        (Box(0, 0, 10, 10), 0.6, False),
        (Box(0, 0, 24, 10), 0, True),
        (Box(0, 0, 25, 10), 0, False),
    ],
)
def test_a_box_certifies_what_is_left_of_it_after_the_worst_pruning(box, cover, certified):
    passes = [Blanked(Box(0, 12, WIDTH, HEIGHT), [box])]
    assert bool(Certificate.of(Box(0, 0, 10, 10), (WIDTH, HEIGHT), passes, cover).safe) == certified


def test_thirty_lines_give_120_blanked_pictures():
    assert len(set(half_planes(640, 480))) == 120
