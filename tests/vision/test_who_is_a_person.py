"""The fitted judgements, on real people: still watchers, photographs, screens and mirrors."""

import itertools
from collections import Counter

import numpy as np
from pytest import approx
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

import hpe
from hpe import boxes, judges
from hpe.jobs.evaluation import people
from hpe.staging import camera
from hpe.training import smears, viewers
from hpe.video.quality import thumbnail
from hpe.video.smears import Smears

CASES = {"poster_refocus": 2, "poster_shadows": 2, "poster_zoomed": 2, "bare_wall": 2}
CASES |= {"mirror": 1, "second_screen": 1}


def test_posters_screens_and_reflections_are_no_viewers(shared, tmp_path, no_report):
    store = hpe.run(shared / "cases/people", tmp_path / "store").store
    assert store.sessions.set_index("session_id").viewers.to_dict() == CASES
    reasons = store.tracks.dropna(subset="reason").groupby("session_id").reason.agg(set)
    assert "reflection" in reasons["mirror"] and "screen" in reasons["second_screen"]
    assert store.viewer_seconds.query("session_id == 'second_screen'").attentive_s.sum() < 1


def test_a_watcher_who_keeps_still_for_six_seconds_is_a_viewer_and_a_photograph_is_not(
    shared, tmp_path, no_report
):
    rng = np.random.default_rng(0)
    room = next(people.samples_of(shared / "homes/eyes_down.mp4", 1)).bgr
    near = [
        picture.bgr
        for picture in itertools.islice(people.samples_of(shared / "clips/webcam.mp4", 5), 30)
    ]
    wall = boxes.resized(boxes.resized(room, (6, 4)), (640, 360))
    far = [wall.copy() for _ in near]
    for frame, close in zip(far, near, strict=True):
        frame[-120:, 240:400] = boxes.resized(close, (160, 120))
    for name, frames in ("near", near), ("far", far):
        plan = camera.CameraPlan(frames[0].shape[1::-1], 5)
        camera.film(tmp_path / f"{name}.mp4", people.with_noise(rng, frames), plan)
        camera.film(
            tmp_path / f"{name} photograph.mp4",
            people.with_noise(rng, people.shaken(rng, frames[0], 6)),
            plan,
        )
    found = hpe.run(tmp_path, tmp_path / "store").store.sessions.set_index("session_id").viewers
    assert found.to_dict() == {"near": 1, "far": 1, "near photograph": 0, "far photograph": 0}


def test_someone_further_back_in_the_room_is_no_reflection(shared, tmp_path, no_report):
    near, far = (
        people.samples_of(shared / name, 5)
        for name in ("homes/at_a_laptop.mp4", "clips/webcam.mp4")
    )

    def both(pair):
        frame = np.full((360, 800, 3), 120, np.uint8)
        frame[:, :480] = boxes.resized(pair[0].bgr, (480, 360))
        frame[-120:, 600:760] = boxes.resized(pair[1].bgr, (160, 120))
        return frame

    frames = map(both, itertools.islice(zip(near, far, strict=False), 60))
    camera.film(tmp_path / "room.mp4", frames, camera.CameraPlan((800, 360), 5))
    assert hpe.run(tmp_path, tmp_path / "store").store.sessions.viewers.item() == 2


def test_smeared_hevc_is_unmeasured_and_sound_hevc_is_measured(shared, tmp_path):
    rng, counts = np.random.default_rng(0), Counter()
    for name in "phone_reader", "backs_turned", "two_talk", "sits_and_watches":
        clip = itertools.islice(people.samples_of(shared / f"homes/{name}.mp4", 5, 640), 60)
        frames = [boxes.resized(picture.bgr, (640, 360)) for picture in clip]
        plan = camera.CameraPlan((640, 360), 5, "libx265")
        camera.film(whole := tmp_path / "whole.mp4", frames, plan)
        smears.damage(rng, whole, damaged := tmp_path / "damaged.mp4")
        clean = {t_s: thumbnail(s.picture.grey) for t_s, s in smears.samples(whole).items()}
        for video in whole, damaged:
            judge, shares = Smears(), {}
            for t_s, sample in smears.samples(video).items():
                if sample.picture:
                    judge.add(t_s, small := thumbnail(sample.picture.grey), sample.after_key_frame)
                    shares[t_s] = smears.smeared_share(clean[t_s], small)
            found = set(judge.found_s().tolist())
            counts["false"] += len(found) * (video == whole)
            counts.update(t_s in found for t_s, share in shares.items() if share > 0.1)
    assert counts["false"] == 0 and counts[True] > max(counts[False] / 2, 5)


def test_a_judge_gives_what_scikit_learn_fitted():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((300, 3)) < 0.2, np.nan, rng.normal(size=(300, 3)))
    with threadpool_limits(1):  # or it spins while the other tests hold the cores
        model = HistGradientBoostingClassifier(max_iter=20)
        model.fit(values, np.nansum(values, axis=1) > 0.3)
    judge = judges.Judge(np.array(list("abc")), viewers.nodes_of(model))
    cases = [{name: v for name, v in zip("abc", row, strict=True) if v == v} for row in values]
    assert judge.log_odds(judges.stacked(cases)) == approx(model.decision_function(values))
    repeated = {"a": np.repeat(values[:, 0], 9), "c": 0.5}
    expected = model.decision_function(judges.table(repeated, list("abc")))
    assert judge.log_odds(repeated) == approx(expected)
