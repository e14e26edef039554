"""Movement is measured against the room, whatever the camera and the lamp do."""

import cv2
import numpy as np
import pytest
from pytest import approx

from hpe.jobs.evaluation import people
from hpe.parameters import GATE
from hpe.perception import movement
from hpe.schemas.observations import Bodies, Faces
from hpe.video.gate import Gate
from hpe.video.quality import thumbnail
from tests import staging
from tests.staging import Person

BOX, NO_BOXES = np.array([150.0, 80, 90, 150]), np.empty((0, 4))


def compared(before, after, seed):
    rng = np.random.default_rng(seed)
    rooms = (staging.frames(0.1, lambda t, cast=cast: cast)[0] for cast in (before, after))
    shaken = (next(people.shaken(rng, room, 1)).clip(0, 255).astype(np.uint8) for room in rooms)
    greys = [cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY) for bgr in shaken]
    gate = Gate()
    for t_s, grey in enumerate(greys):
        look = gate.look(t_s, thumbnail(grey), False, Faces.of(0), Bodies.of(0))
    one, other = map(movement.Snapshot, greys)
    return movement.Comparison.of(one, other, look.activity, movement.corners_of(other), BOX[None])


@pytest.mark.parametrize("seed", range(4))
def test_shake_and_flicker_move_nobody_and_hide_no_movement(seed):
    still = compared([Person()], [Person()], seed)
    assert not movement.has_moved(still.movement_px(BOX, 24, NO_BOXES), BOX)
    assert np.count_nonzero(still.activity >= 50) <= GATE.stray_blocks
    moved = compared([Person()], [Person(x=191)], seed)
    assert moved.movement_px(BOX, 24, NO_BOXES) == approx(1, abs=0.5)


def test_what_is_hidden_by_another_box_does_not_count():
    moved = compared([Person()], [Person(x=191)], 0)
    assert np.isnan(moved.movement_px(BOX, 24, np.array([[100.0, 50, 200, 200]])))


def test_activity_is_where_someone_left():
    rows, columns = np.nonzero(compared([Person()], [], 0).activity >= 50)
    assert len(rows) > 12 and rows.min() >= 3 and 5 <= columns.min() <= columns.max() <= 10
