import cv2
import pytest

import hpe
from hpe.jobs.evaluation import people
from tests import staging


@pytest.fixture(scope="module")
def store(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    small = [
        cv2.resize(p.bgr, (416, 234), interpolation=cv2.INTER_AREA)
        for p in people.samples_of(shared / "clips/four_people.mp4", 10)
    ]
    hpe.extract(staging.film(folder / "four_people_small.mp4", small), folder / "store")
    done = hpe.run(shared / "clips/*.mp4", folder / "store")
    assert done.complete
    return done.store


def test_the_right_number_of_viewers(store):
    counts = {
        "four_people": 4,
        "four_people_small": 4,
        "classroom": 4,
        "one_viewer": 1,
        "webcam": 1,
        "hand_over_face": 1,
    }
    assert store.sessions.set_index("session_id").viewers.to_dict() == counts


@pytest.mark.parametrize("name", ["four_people", "four_people_small"])
def test_four_people_are_there_throughout_and_seldom_watch(store, name):
    sums = (
        store.viewer_seconds.query("recording_id == @name")
        .groupby("viewer_id")[["present_s", "attentive_s"]]
        .sum()
    )
    assert (sums.present_s >= 9.5).all() and sums.attentive_s.sum() / sums.present_s.sum() <= 0.4


def test_one_viewer_agrees_with_its_labels(store):
    watched = (
        store.viewer_seconds.query("recording_id == 'one_viewer'").set_index("second").attentive_s
    )
    assert (watched[[12, 13]] > 0.5).all() and (watched[[3, 18, 19]] < 0.5).all()
    # His head faces the camera, with the eyes lowered and then turned to either side.
    assert (watched[[9, 10, 11]] < 0.5).all()
