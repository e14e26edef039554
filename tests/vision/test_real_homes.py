"""Real people in real rooms, against their model-labelled head counts."""

import cv2
import numpy as np
import pytest
from pytest import approx

import hpe
from hpe.jobs.evaluation import people
from hpe.jobs.inputs.truth import head_counts
from hpe.perception.movement import has_moved


@pytest.fixture(scope="module")
def store(shared, tmp_path_factory):
    done = hpe.run(shared / "homes", tmp_path_factory.mktemp("homes") / "store")
    assert done.complete
    return done.store


def test_all_is_measured_and_no_lying_viewer_turns_a_camera(store):
    recordings = store.recordings
    assert len(recordings) == 19 and not recordings.rotation_deg.any()
    assert recordings.measured_s.tolist() == approx(recordings.duration_s.tolist(), abs=0.3)


def test_people_and_watchers_are_found_and_not_invented(store, shared):
    truth = head_counts(shared / "homes/truth.csv")
    rows = truth.join(people.head_counts_of(store), ["recording_id", "second"])
    scores = people.scores(rows.fillna({"found": 0, "attentive": 0}))
    assert scores["found_%"] >= 92 and scores["invented_%"] <= 2
    assert scores["watchers_found_%"] >= 92 and scores["others_as_watchers_%"] <= 4
    assert scores["rate_%"] == approx(scores["true_rate_%"], abs=4)


def test_a_poster_is_no_viewer_and_a_phone_is_no_screen(store):
    assert store.sessions.set_index("session_id").viewers["two_and_poster"] == 2
    reader = store.viewer_seconds.query("recording_id == 'phone_reader'")
    assert reader.attentive_s.sum() < 0.1 * reader.present_s.sum()


def test_noise_does_not_bring_a_sculpture_in_a_dark_corner_to_life(shared, tmp_path):
    room = cv2.imread(str(shared / "data/rooms/room074.jpg"))
    for seed in range(2):
        people.film(np.random.default_rng(seed), room, tmp_path / f"{seed}.mp4")
    store = hpe.extract(tmp_path, tmp_path / "store").store
    sculpture = store.table("bodies").query("confidence > 0.5").dropna(subset="movement_px")
    xywh = sculpture[["x", "y", "w", "h"]].to_numpy()
    assert len(xywh) > 10 and not has_moved(sculpture.movement_px.to_numpy(), xywh).any()
