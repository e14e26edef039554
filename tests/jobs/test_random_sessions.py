"""Aggregation of sessions of hundreds of random tracks, whole and cut into files."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.jobs import opening
from hpe.jobs.store.files import Files
from hpe.schemas import observations, paths, tables
from hpe.schemas.arrow import table_of
from hpe.schemas.rows import Description, Entry, Outcome
from tests.staging import assert_same, write

pytestmark = pytest.mark.usefixtures("in_process")

RATE, SAMPLES, TRACKS = 5, 3000, 300
START = datetime(2026, 3, 1, 20, tzinfo=UTC)
LOG = "session_id,ad_id,start,duration\n" + "\n".join(
    f"s,ad{n % 4},{17.3 + 31 * n},{(15, 30, 20.5)[n % 3]}" for n in range(18)
)


def spells(rng, count, mean_length, chance):
    """Random flags that come in runs."""
    return np.repeat(rng.random(count) < chance, rng.geometric(1 / mean_length, count))[:count]


def random_track(rng, track_id):
    """Of a person, a picture or a false find; seen and hidden by turns; upright or lying."""
    first = rng.integers(SAMPLES)
    count = min(SAMPLES - first, rng.geometric(1 / rng.choice([2, 25, 120])))
    seen = spells(rng, count, 8, 0.8)
    seen[0] = True
    motion = rng.choice([0, 0.4, 1]) * rng.normal(size=(count, 2))
    place = rng.integers(1, 6, 2) * (110, 80) + rng.normal(0, 25, 2) + motion.cumsum(axis=0)
    size = rng.uniform(15, 70)
    colours = np.zeros(observations.HISTOGRAM_SHAPE, np.uint8)
    colours[..., rng.integers(8)] = 255
    turned, lowered = (spells(rng, count, 10, 0.3) for _ in range(2))
    posed = {
        "yaw_deg": rng.choice([-60, 60]) * turned + rng.normal(0, 5, count),
        "pitch_deg": -35 * lowered + rng.normal(0, 5, count),
        "roll_deg": rng.choice([0, 0, 0, 80]) + rng.normal(0, 3, count),
        "pose_error_deg": 4.0,
        "confidence": rng.choice([0.6, 1, 1]),
        "motion_x": motion[:, 0],
        "motion_y": motion[:, 1],
        "gaze_yaw_deg": rng.normal(0, 15, count),
        "gaze_pitch_deg": rng.normal(0, 15, count),
        "gaze_error_deg": 8.0,
        "eyes_closed": 1.0 * spells(rng, count, 4, 0.2),
        "eyes_readable": rng.choice([0.1, 1]),
    }
    return pd.DataFrame(
        {"sample": first + np.arange(count), "track_id": track_id, "seen": seen}
        | {"x": place[:, 0], "y": place[:, 1], "w": 0.75 * size, "h": size}
        | {name: np.where(seen, values, np.nan) for name, values in posed.items()}
        | {name: rng.uniform(0, 0.5, count) for name in ("face_change", "body_change")}
        | {"movement_px": np.where((first + np.arange(count)) % RATE, np.nan, np.hypot(*motion.T))}
        | {"body_match": np.where(seen, np.nan, rng.uniform(0.2, 1, count))}
        | {"colours": [colours.ravel() if s and rng.random() < 0.2 else None for s in seen]}
    )


def random_session(rng):
    frames = pd.DataFrame(
        {"sample": np.arange(SAMPLES), "duration_s": 1 / RATE, "brightness": 90.0}
    )
    reason = np.where(spells(rng, SAMPLES, 30, 0.05), "dark", None)
    reason[spells(rng, SAMPLES, 15, 0.02)] = "damaged"
    frames = frames.assign(reason=reason, measured=pd.isna(reason), change=20.0, noise=0.8)
    searched = frames["sample"] % RATE == 0
    activity = [rng.choice([0, 90], 192, p=[0.9, 0.1]) if own else None for own in searched]
    faces = pd.concat([random_track(rng, number) for number in range(TRACKS)], ignore_index=True)
    frames = frames.assign(searched=searched, activity=activity)
    return frames, faces.sort_values(["sample", "track_id"])


def bodies_of(faces):
    """Some tracks have a body, which is found in most searches, whether or not the face shows."""
    rows = faces[
        (faces["sample"] % RATE == 0) & (faces.track_id % 3 == 0) & (faces["sample"] % 7 > 0)
    ]
    heads = {f"head_{side}": rows[side] for side in "xywh"}
    box = {"x": rows.x - rows.w, "w": rows.w * (3 + rows.track_id % 4 * 2), "h": 4 * rows.h}
    return rows.assign(
        **heads, **box, confidence=rows.face_change * 2, head_confidence=rows.body_change
    )


def aggregated(folder, frames, faces, cuts, **settings):
    """Each file numbers its tracks from 1, as extraction does."""
    with opening.locked(Files(folder / "store")) as store:
        for first, end in zip([0, *cuts], [*cuts, SAMPLES], strict=True):
            name = f"from{first}"
            for table, every in ("frames", frames), ("faces", faces), ("bodies", bodies_of(faces)):
                rows = every[every["sample"].between(first, end - 1)]
                rows = rows.assign(recording_id=name, t_s=(rows["sample"] - first) / RATE)
                if table == "faces":
                    rows["track_id"] = pd.factorize(rows.track_id)[0] + 1
                path = paths.of_recording(table, "2026-03-02", name)
                store.files.write_table(
                    path, table_of(rows.reindex(columns=tables.ALL[table].names), tables.ALL[table])
                )
            began = START + timedelta(seconds=int(first) / RATE)
            store.entries[name] = Entry(
                source=name,
                intake_date="2026-03-02",
                described=Description(
                    recording_id=name, session_id="s", household_id="h", start_time=began
                ),
                outcome=Outcome(
                    status="ok",
                    duration_s=(end - first) / RATE,
                    width=640,
                    height=480,
                    models='{"face.onnx": ""}',
                    stored_bytes=dict.fromkeys(observations.BY_RECORDING),
                ),
            )
    done = hpe.aggregate(folder / "store", ads=write(folder / "ads.csv", LOG), **settings)
    assert done.complete
    return done.store


def assert_spans_tile(store):
    spans, length_s = store.spans, store.sessions.duration_s.item()
    room = spans[spans.viewer_id.isna()]
    assert (room.end_s - room.start_s).sum() == approx(length_s - store.sessions.measured_s.item())
    for _, own in spans.groupby("viewer_id"):
        edges_s = pd.concat([own, room]).sort_values("start_s")[["start_s", "end_s"]].to_numpy()
        assert [0, *edges_s[:, 1]] == approx([*edges_s[:, 0], length_s])
        assert (edges_s[:, 1] > edges_s[:, 0]).all()


@pytest.mark.parametrize("seed", range(6))
def test_any_session_aggregates_its_spans_tile_it_and_cuts_change_nothing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frames, faces = random_session(rng)
    rule = "base-frame" if seed == 5 else "calibrated"
    cuts = sorted(rng.choice(np.arange(1, SAMPLES), rng.integers(5, 60), replace=False))
    whole = aggregated(tmp_path / "whole", frames, faces, [], rule=rule)
    cut = aggregated(tmp_path / "cut", frames, faces, cuts, rule=rule)
    assert whole.sessions.viewers.item() > 5 and len(whole.tracks) == TRACKS < len(cut.tracks)
    assert_spans_tile(whole)
    assert_same(whole, cut, ["sessions", "spans", "airings", "exposures", "ad_metrics"])
    for store in whole, cut:
        spans = store.spans.query("state == 'attentive'")
        total_s = store.viewer_seconds.attentive_s.sum()
        assert total_s == approx((spans.end_s - spans.start_s).sum()) and total_s > 0


def one_track(samples, track_id, x=300.0, seen=True, confidence=1.0):
    columns = {"sample": samples, "track_id": track_id, "seen": seen, "confidence": confidence}
    columns |= {"x": x, "y": 200.0, "w": 30.0, "h": 40.0, "motion_x": 0.5, "motion_y": 0.0}
    columns |= dict.fromkeys(["yaw_deg", "pitch_deg", "roll_deg", "pose_error_deg"], 0.0)
    columns |= {"face_change": 0.1, "body_change": 0.1, "body_match": np.nan if seen else 0.95}
    return pd.DataFrame(columns | {"colours": [np.full(48, 5, np.uint8)] * len(samples)})


def lit_session(folder, tracks, cuts):
    frames = random_session(np.random.default_rng(0))[0].assign(reason=None, measured=True)
    faces = pd.concat(tracks, ignore_index=True).sort_values("sample")
    return aggregated(folder, frames, faces, cuts)


@pytest.mark.parametrize(("returns_at", "away_s"), [(150, 12), (1000, 2)])
def test_a_face_that_is_hidden_at_a_cut_is_away_if_it_soon_shows_again(
    tmp_path, returns_at, away_s
):
    hidden, back = one_track(range(90, 100), 1, seen=False), one_track(range(returns_at, 1100), 2)
    store = lit_session(tmp_path, [one_track(range(90), 1), hidden, back], [100])
    assert store.sessions.viewers.item() == 1 and store.spans.hidden_s.sum() == approx(away_s)


def test_two_tracks_on_one_face_are_one_viewer(tmp_path):
    store = lit_session(tmp_path, [one_track(range(100), 1), one_track(range(90, 200), 2, 315)], [])
    assert store.sessions.viewers.item() == 1 and store.viewer_seconds.present_s.sum() == approx(40)


def test_a_track_that_slips_onto_the_hair_and_back_is_one_viewer(tmp_path):
    slipped = one_track(range(100, 120), 1, confidence=0.8).assign(y=170.0)
    tracks = [one_track(range(100), 1), slipped, one_track(range(120, 200), 1)]
    store = lit_session(tmp_path, [*tracks, one_track(range(105, 120), 2)], [])
    assert store.tracks.viewer_id.tolist() == ["s/1", "s/1"]
    assert store.viewer_seconds.attentive_s.sum() == approx(40)


def test_a_false_find_does_not_split_the_viewer_beside_whom_it_is_seen(tmp_path):
    before, after = one_track(range(100), 1), one_track(range(500, 700), 2, 320)
    on_the_shirt = one_track(range(600, 602), 3, confidence=0.8).assign(y=250.0)
    before = before.assign(y=np.linspace(200, 250, 100))
    store = lit_session(tmp_path, [before, after, on_the_shirt], [])
    assert store.sessions.viewers.item() == 1


def test_two_who_sit_cheek_to_cheek_stay_two_though_a_false_find_touches_both(tmp_path):
    between = one_track(range(50, 60), 3, 315, confidence=0.8)
    store = lit_session(
        tmp_path, [one_track(range(200), 1), one_track(range(200), 2, 330), between], []
    )
    assert store.viewer_seconds.groupby("viewer_id").present_s.sum().tolist() == approx([40, 40])
