"""In a picture that does not change, the person detector runs only while a face is new."""

import numpy as np
import pytest

from hpe.schemas.observations import Bodies, Faces
from hpe.video.gate import Gate

ROOM = np.random.default_rng(0).integers(60, 200, (45, 80), np.uint8)
HEAD = [300, 100, 40, 40]


@pytest.mark.parametrize(
    ("face_confidence", "has_body", "detected_s"),
    [
        (0.999, True, [0, 1, 2, 3]),
        (0.9, True, [0, 1, 2, 3]),
        (None, True, [0]),
        (None, False, [0]),
    ],
    ids=["a sure face", "a doubtful face", "a back that is turned", "nobody"],
)
def test_when_bodies_are_detected(face_confidence, has_body, detected_s):
    gate, nothing = Gate(), (Faces.of(0), Bodies.of(0))
    faces = Faces.of(1, track_id=1, xywh=HEAD, seen=True, confidence=face_confidence or 0)
    bodies = Bodies.of(1, xywh=[260, 90, 120, 220], head_xywh=HEAD, confidence=0.8)
    found = faces[: face_confidence is not None], bodies[:has_body]
    looks = [gate.look(t_s, ROOM, False, *(found if t_s else nothing)) for t_s in range(10)]
    assert [t_s for t_s, look in enumerate(looks) if look.detects_bodies] == detected_s
