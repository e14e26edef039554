"""Who is there and when, from scripted detections."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hpe import boxes, judges
from hpe.schemas.observations import ACTIVITY_SHAPE
from hpe.schemas.settings import Attention
from hpe.schemas.states import State
from hpe.viewers import association, classify
from hpe.viewers.session import Observed, SampleGrid, Searches, SessionBodies, SessionFaces

RATE, SIZE = 5, (640, 480)
LYING = (180, 380, 300, 90)
TRUNKS = {True: (0.5, 0.2, 0.5, 0.55), False: (0.2, 0.5, 0.55, 0.5)}
"""Of someone upright, and of someone lying, in shares of their box."""


def upright(x):
    return x, 140, 110, 300


def body(second, xywh, confidence=0.8, movement_px=2.0, colour=0):
    x, y, w, h = xywh
    colours = np.zeros((6, 8), np.uint8)
    colours[:, colour] = 255
    return SessionBodies(
        t_s=second,
        sample=second * RATE,
        xywh=np.array(xywh),
        measured_s=second,
        confidence=confidence,
        head_xywh=np.array([x + (w / 2 - 25) * (h > w), y, 50, 50]),
        head_confidence=0.5 if h > w else 0.1,
        trunk=np.array((x, y, x, y)) + (w, h, w, h) * np.array(TRUNKS[h > w]),
        movement_px=movement_px,
        colours=colours.ravel(),
    )


def who_is_there(seconds, bodies, changed=()):
    """Return a string a viewer. `changed` has seconds, each with a box that changed in it."""
    activity = np.zeros((seconds, *ACTIVITY_SHAPE), np.uint8)
    for second, (x, y, w, h) in changed:
        activity[second, y // 40 : (y + h) // 40 + 1, x // 40 : (x + w) // 40 + 1] = 100
    grid = SampleGrid(np.arange(seconds * RATE + 1) / RATE, np.full(seconds * RATE, ""), SIZE)
    rows = SessionBodies.stacked(sorted(bodies, key=lambda row: row.sample))
    observed = Observed(
        grid, SessionFaces.of(0), rows, Searches(np.arange(seconds) * RATE, activity)
    )
    states = classify.classify(observed, Attention()).states
    assert not (states == State.ATTENTIVE).any()
    return ["".join(np.where(row[::RATE] == State.ABSENT, ".", "x")) for row in states]


def test_a_body_without_a_face_is_a_viewer():
    assert who_is_there(10, [body(t, upright(200)) for t in range(10)]) == ["x" * 10]


def test_a_miss_in_an_unchanged_picture_is_no_absence():
    bodies = [body(t, upright(200)) for t in (*range(5), *range(115, 120))]
    assert who_is_there(120, bodies) == ["x" * 120]


def test_someone_who_walks_out_is_gone_at_once():
    path = [upright(x) for x in (300, 300, 300, 200, 100, 0)]
    bodies = [body(t, xywh) for t, xywh in enumerate(path)]
    assert who_is_there(12, bodies, [(6, path[-1])]) == ["xxxxxx......"]


def test_someone_who_lies_down_and_is_not_found_again_is_still_there():
    path = [*[upright(250)] * 4, (220, 280, 200, 180), LYING]
    bodies = [body(t, xywh) for t, xywh in enumerate(path)]
    assert who_is_there(3600, bodies, [(5, LYING), (6, LYING)]) == ["x" * 3600]


@pytest.mark.parametrize(("stirs", "there"), [(True, "x" * 30), (False, "x" * 4 + "." * 26)])
def test_a_weak_wide_box_continues_someone_only_if_it_goes_on_moving(stirs, there):
    """Someone drops onto a bed and is hardly found there, or leaves and uncovers a sofa."""
    bed = 180, 330, 300, 90
    bodies = [body(t, upright(250)) for t in range(4)] + [body(4, bed, 0.25)]
    changed = [(4, upright(250)), (4, bed), *[(5, bed)] * stirs]
    assert who_is_there(30, bodies, changed) == [there]


def test_someone_who_comes_and_goes_past_the_camera_was_not_lying_there():
    path = [(40, 0, 560, 470), (150, 40, 260, 430), *[upright(250)] * 4]
    bodies = [body(20 + t, xywh) for t, xywh in enumerate(path + path[::-1])]
    changed = [(20, path[0]), (32, path[0])]
    assert who_is_there(60, bodies, changed) == ["." * 20 + "x" * 12 + "." * 28]


def test_someone_upright_whose_place_empties_has_left_by_a_door():
    bodies = [body(t, upright(250)) for t in (*range(6), *range(30, 36))]
    changed = [(6, upright(250)), (30, upright(250))]
    assert who_is_there(36, bodies, changed) == ["x" * 6 + "." * 24 + "x" * 6]


def test_what_never_moves_is_furniture_although_someone_passes_it():
    coat = [body(t, upright(400), 0.7, 3.0 * (t == 34)) for t in range(60)]
    walker = [body(30 + step, upright(x)) for step, x in enumerate(range(0, 531, 106))]
    (there,) = who_is_there(60, coat + walker, [(30, upright(0)), (36, upright(530))])
    assert there == "." * 30 + "x" * 6 + "." * 24


def test_the_armchair_that_someone_uncovers_is_not_a_viewer():
    path = [*[upright(140)] * 10, upright(60), upright(0)]
    chair = [body(t, (90, 170, 220, 260), 0.7, 1.0 * (t < 12)) for t in range(10, 24)]
    bodies = chair + [body(t, xywh, 0.85) for t, xywh in enumerate(path)]
    assert who_is_there(24, bodies, [(12, path[-1])]) == ["x" * 12 + "." * 12]


def test_someone_who_sits_down_and_sleeps_is_not_furniture():
    walk = [body(t, upright(x)) for t, x in enumerate((0, 100, 200, 290))]
    asleep = [body(t, (300, 240, 130, 200), 0.7, 0) for t in range(4, 200)]
    assert who_is_there(200, walk + asleep, [(4, upright(290))]) == ["x" * 200]


def test_a_weak_box_that_moves_for_an_hour_is_nobody():
    assert who_is_there(3600, [body(t, LYING, 0.38) for t in range(3600)]) == []


def test_two_studies_an_hour_apart_take_little_memory():
    rows = [body(t, upright(200), movement_px=0) for t in range(3600)]
    for row in rows[:5] + rows[-5:]:
        row.misfit = row.deformation_px = 0
    tracemalloc.start()
    who_is_there(3600, rows)
    peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    assert peak_mb < 50


def test_a_box_that_is_held_counts_as_one_detection():
    held = [replace(body(t, upright(200)), measured_s=0) for t in range(8)]
    assert who_is_there(20, held) == []


def test_a_trunk_and_legs_are_one_person_and_neighbours_two():
    trunk, legs = (100, 380, 200, 90), (220, 380, 200, 90)
    halves = [body(t, box, c) for t in range(20) for box, c in ((trunk, 0.7), (legs, 0.48))]
    assert who_is_there(20, halves) == ["x" * 20]
    assert len(who_is_there(20, [body(t, upright(x)) for t in range(20) for x in (200, 270)])) == 2


def test_ids_follow_the_clothes_when_two_return_to_each_others_seats():
    first = [body(t, upright(100), colour=1) for t in range(8)]
    first += [body(t, upright(400), colour=1) for t in range(20, 30)]
    second = [body(t, upright(400), colour=5) for t in range(8)]
    second += [body(t, upright(100), colour=5) for t in range(24, 30)]
    changed = [(t, upright(x)) for t, x in ((8, 100), (8, 400), (20, 400), (24, 100))]
    assert who_is_there(30, first + second, changed) == [
        "x" * 8 + "." * 12 + "x" * 10,
        "x" * 8 + "." * 16 + "x" * 6,
    ]


@given(st.integers(0, 10_000), st.integers(1, 5), st.integers(1, 5))
def test_a_face_goes_to_one_body_at_most_and_lies_in_it(seed, faces, bodies):
    rng = np.random.default_rng(seed)
    found = SessionBodies.stacked([body(0, upright(x)) for x in rng.uniform(0, 200, bodies)])
    face_xywh = np.column_stack([rng.uniform(0, 300, faces), np.full((faces, 3), (145, 30, 40))])
    face_of = association.pair(face_xywh, found)
    assert len(set(face_of.values())) == len(face_of)
    assert all(boxes.overlap(found.xywh, face_xywh)[pair] > 0 for pair in face_of.items())


@given(st.lists(st.tuples(st.floats(-4, 4), st.sampled_from([0.0, 3.0])), min_size=1, max_size=9))
def test_no_path_is_likelier_than_the_one_found(steps):
    odds, costs = np.array(steps).T

    def score(path):
        return odds @ path - costs[1:] @ (np.diff(path) != 0)

    best = max(map(score, np.array(list(itertools.product((0, 1), repeat=len(odds))))))
    assert score(judges.likeliest_path(odds, costs).astype(int)) == approx(best)
