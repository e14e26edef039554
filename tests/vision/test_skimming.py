"""A still room is skimmed, and nothing that happens in it is lost."""

import cv2
import numpy as np
import pytest
from pytest import approx

import hpe
from tests import staging
from tests.staging import Person

SECONDS, VISIT_S = 36, (22.1, 27.1)
"""The visit lies between two key frames, which are 10 s apart, and begins just after a search."""
CODECS = {
    "b-frames": ("libx264", {"g": "100"}),
    "no b-frames": ("libx264", {"g": "100", "bf": "0"}),
    "short gop": ("libx264", {"g": "20", "bf": "0"}),
    "hevc": ("libx265", {"preset": "ultrafast", "x265-params": "keyint=100:log-level=none"}),
}
POSTER = Person(x=300, y=60, look=1, sway=0, face_px=30)


def visit(t):
    return [Person(x=130)] * int(VISIT_S[0] <= t < VISIT_S[1])


def time_stamp(t, frame):
    return cv2.putText(frame.astype(np.uint8), f"{int(t):02}", (8, 20), 0, 0.5, (255,) * 3, 2)


def nap(t):
    return [Person(y=110 - 4 * (t >= 40), asleep=4 <= t < 40, sway=not 4 <= t < 40)]


def dormant_glance(t):
    return [Person(x=110, look=1), Person(x=270, sway=not 3 <= t < 19, yaw=56 * (t >= 17.4))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skimmed")
    pictures = staging.frames(SECONDS, visit)
    for name, (codec, options) in CODECS.items():
        staging.film(folder / f"{name}.mp4", pictures, codec, options=options)
    with_poster = staging.frames(50, lambda t: [POSTER, *visit(t - 20)], time_stamp)
    staging.film(folder / "poster.mp4", with_poster, options={"g": "100"})
    staging.film(folder / "nap.mp4", staging.frames(44, nap))
    staging.film(folder / "dormant.mp4", staging.frames(22, dormant_glance))
    empty = pictures[: 22 * staging.FPS]
    staging.film(folder / "blackout.mp4", [p * (not 90 <= n < 150) for n, p in enumerate(empty)])
    times = np.arange(len(empty)) / staging.FPS
    staging.film(folder / "gap.mp4", empty, times=times + 4 * (times >= 12))
    return folder


@pytest.fixture(scope="module")
def store(folder):
    hpe.extract(folder, folder / "store", workers=1)
    return hpe.aggregate(folder / "store", workers=1).store


def present_span_s(store, name):
    spans = store.spans.query("session_id == @name and state not in ('absent', 'unmeasured')")
    assert spans.viewer_id.nunique() == 1
    return spans.start_s.min(), spans.end_s.max()


def skimmed_s(store, name):
    return store.frames.query("recording_id == @name and skimmed").duration_s.sum()


@pytest.mark.parametrize("name", CODECS)
def test_a_visit_of_five_seconds_is_placed_within_a_second(store, name):
    assert skimmed_s(store, name) > 12
    assert present_span_s(store, name) == approx(VISIT_S, abs=1)
    assert store.sessions.set_index("session_id").measured_s[name] == approx(SECONDS, abs=0.2)


def test_a_poster_and_a_time_stamp_do_not_keep_a_room_awake(store):
    assert skimmed_s(store, "poster") > 12
    assert present_span_s(store, "poster") == approx(np.add(VISIT_S, 20), abs=1)


def test_a_sleeper_is_there_and_away_while_the_room_is_skimmed(store):
    seconds = store.viewer_seconds.query("session_id == 'nap'")
    assert skimmed_s(store, "nap") > 8 and seconds.viewer_id.nunique() == 1
    assert [seconds.present_s.sum(), seconds.attentive_s.sum()] == approx([44, 8], abs=0.6)


def test_a_face_that_was_long_still_is_seen_to_turn_within_a_second(store):
    seconds = store.viewer_seconds.query("session_id == 'dormant' and x > 190")
    assert [seconds.present_s.sum(), seconds.attentive_s.sum()] == approx([22, 17.9], abs=0.6)


@pytest.mark.parametrize(
    ("name", "reason", "lost_s"), [("blackout", "dark", 6), ("gap", "missing", 4)]
)
def test_time_in_which_the_room_cannot_be_seen_is_not_skimmed_over(store, name, reason, lost_s):
    frames = store.frames.query("recording_id == @name and reason == @reason")
    assert skimmed_s(store, name) > 0 and frames.duration_s.sum() == approx(lost_s, abs=0.4)


def test_a_row_says_when_it_was_measured(store):
    for name in "faces", "bodies":
        rows = store.table(name).query("recording_id == 'nap'")
        age_s = rows.t_s - rows.measured_s
        assert age_s[rows.t_s < 3].max() < 2.1 and age_s.max() > 10 and age_s.min() == 0


def test_blurring_covers_a_skimmed_frame_whole(folder, store, tmp_path):
    hpe.overlay(folder / "store", "gap", tmp_path / "blurred.mp4", blur=True)
    video, detail = cv2.VideoCapture(str(tmp_path / "blurred.mp4")), []
    while (frame := video.read()[1]) is not None:
        detail.append(cv2.Laplacian(frame[60:200], cv2.CV_32F).std())
    assert detail[60] < detail[5] / 2
