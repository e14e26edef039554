"""Who is there, and whether they watch, on real video of scripted living rooms."""

import cv2
import numpy as np
import pytest
from pytest import approx

import hpe
from tests import staging
from tests.staging import Person


def hand(t, frame):
    if 3 <= t < 7:
        cv2.ellipse(frame, (190, 118), (21, 25), 0, 0, 360, (140, 165, 205), -1)
    return frame


def between(effect):
    return lambda t, frame: effect(frame) if 3 <= t < 6 else frame


def one(**fixed):
    return lambda t: [Person(**fixed)]


def flicker(t, frame):
    return frame * (1 + 0.06 * np.sin(7 * t))


SCENES = {
    "turned head": (lambda t: [Person(yaw=170 if 3 <= t < 7 else 60 * (2.8 <= t < 7.2))], None),
    "long hair": (lambda t: [Person(look=2, face_px=56, yaw=170 if 2 <= t < 9 else 56)], None),
    "hand": (one(), hand),
    "passer-by": (
        lambda t: [Person(), Person(x=-60 + 80 * (t - 2), y=85, look=1, face_px=56, yaw=-40)],
        None,
    ),
    "crossing": (
        lambda t: [
            Person(x=np.interp(t, (3, 7), (90, 290))),
            Person(x=np.interp(t, (3, 7), (290, 90)), look=1),
        ],
        None,
    ),
    "leaves and returns": (lambda t: [] if 3 <= t < 7 else [Person(x=120 if t < 3 else 270)], None),
    "visitor": (
        lambda t: [Person(x=120)] if t < 3 else [Person(x=270, look=1)] * int(t >= 6),
        None,
    ),
    "blackout": (one(), between(lambda frame: frame * 0)),
    "covered": (one(), between(lambda frame: np.full_like(frame, 120))),
    "frozen": (one(sway=2.5), None),
    "dim": (staging.glancing, lambda t, frame: frame * 0.22),
    "infrared": (
        staging.glancing,
        lambda t, frame: np.repeat(16 * frame[..., 2:] ** 0.5, 3, axis=2),
    ),
    "portrait": (
        lambda t: [Person(x=290, y=60, look=1, sway=0, face_px=30), Person(x=130)],
        flicker,
    ),
    "very still": (one(sway=0.25), None),
    "empty": (lambda t: [], flicker),
    "nap": (lambda t: [Person(asleep=4 <= t < 7 or 1 <= t < 1.3)], None),
    "back turned": (one(yaw=170), None),
    "lying": (lambda t: [Person(roll=75, x=250, yaw=56 * (4 <= t < 7))], None),
    "high camera": (lambda t: [Person(pitch=-14, asleep=4 <= t < 7)], None),
    "low camera": (lambda t: [Person(pitch=-32 if 4 <= t < 7 else 42)], None),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    for name, (cast, effect) in SCENES.items():
        pictures = staging.frames(10, cast, effect)
        if name == "frozen":
            pictures[30:70] = [pictures[29]] * 40
        staging.film(folder / f"{name}.mp4", pictures, options={"g": "30", "crf": "24"})
    return hpe.run(folder, folder / ".store").store


def seconds(store, name):
    """For each viewer, a letter for the middle of each second."""
    spans = store.spans[store.spans.session_id == name]
    letters = {"attentive": "a", "away": "-", "absent": "."}

    def at(own, t):
        return "".join(own.state[(own.start_s <= t) & (t < own.end_s)].map(letters)) or "?"

    return [
        "".join(at(own, t) for t in np.arange(10) + 0.5) for _, own in spans.groupby("viewer_id")
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("turned head", ["aaa----aaa"]),
        ("long hair", ["----------"]),
        ("hand", ["aaa----aaa"]),
        ("leaves and returns", ["aaa....aaa"]),
        ("visitor", ["aaa.......", "......aaaa"]),
        ("blackout", ["aaa???aaaa"]),
        ("covered", ["aaa???aaaa"]),
        ("frozen", ["aaa????aaa"]),
        ("dim", ["aa-aaaaaaa"]),
        ("infrared", ["aa-aaaaaaa"]),
        ("portrait", ["aaaaaaaaaa"]),
        ("very still", ["aaaaaaaaaa"]),
        ("empty", []),
        ("nap", ["aaaa---aaa"]),
        ("back turned", ["----------"]),
        ("lying", ["aaaa---aaa"]),
        ("high camera", ["aaaa---aaa"]),
        ("low camera", ["aaaa---aaa"]),
    ],
)
def test_states(store, name, expected):
    assert seconds(store, name) == expected


def test_why_the_room_was_unmeasured(store):
    room = store.spans[store.spans.viewer_id.isna()]
    assert dict(room[["session_id", "reason"]].values) == {
        "blackout": "dark",
        "covered": "covered",
        "frozen": "frozen",
    }


def test_someone_passing_in_front_is_another_viewer(store):
    seated, passing = seconds(store, "passer-by")
    assert (
        "." not in seated
        and seated[:4] + seated[-3:] == "a" * 7
        and passing[:2] + passing[-1] == "..."
    )


def test_viewers_keep_their_ids_when_they_cross(store):
    rows = store.viewer_seconds.query("recording_id == 'crossing' and second in (0, 9)")
    assert rows.sort_values(["viewer_id", "second"]).x.tolist() == approx([90, 290, 290, 90], abs=8)
