"""Corrected manifests, and names that are used again, lose nothing and double nothing."""

import os
import shutil
from dataclasses import replace

import av
import fsspec
import numpy as np
import pytest

import hpe
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from tests import cameras, staging
from tests.jobs.test_nothing_is_lost import attentive_s, naming, put
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process", "no_report")

SATURDAYS = "2026-03-14T20:00:00Z", "2026-03-21T20:00:00Z"


def airings(store):
    rows = store.airings.fillna({"session_id": "none"}).sort_values(["session_id", "ad_id"])
    return rows[["session_id", "ad_id", "attentive_s"]].values.tolist()


def week(folder, number, start=True, path=None):
    row = f"{path or f'w{number}.mp4'},007,007-sat,{SATURDAYS[number] * start}"
    return write(folder / "m.csv", f"path,household_id,session_id,start_time\n{row}")


@pytest.fixture
def weeks(tmp_path, clip, other_clip):
    put(clip, tmp_path / "w0.mp4"), put(other_clip, tmp_path / "w1.mp4")
    return tmp_path


SECOND = "007-sat@20260321T200000Z"


@pytest.mark.parametrize("starts", [("0", "0"), SATURDAYS], ids=["offsets", "wall clock"])
def test_one_session_id_on_two_saturdays_is_two_sessions(weeks, starts):
    for number in 0, 1, 0:  # the first is then given again
        row = f"007-sat,{'xy'[number]},{starts[number]},4"
        log = write(weeks / "ads.csv", f"session_id,ad_id,start,duration\n{row}")
        store = hpe.run(week(weeks, number), weeks / "store", ads=log).store
    assert store.sessions.duration_s.tolist() == [4, 4]
    assert airings(store) == [["007-sat", "x", 3], [SECOND, "y", 0]]


def test_a_log_may_come_before_the_second_saturdays_footage(weeks):
    hpe.extract(week(weeks, 0), weeks / "store")
    rows = (f"007-sat,{ad},{start},4" for ad, start in zip("xy", SATURDAYS, strict=True))
    log = write(weeks / "ads.csv", "\n".join(["session_id,ad_id,start,duration", *rows]))
    hpe.aggregate(weeks / "store", ads=log)
    store = hpe.run(week(weeks, 1), weeks / "store").store
    assert airings(store) == [["007-sat", "x", 3], [SECOND, "y", 0]]


def test_offsets_for_a_name_of_two_listed_sessions_are_refused(weeks):
    rows = [f"w{number}.mp4,007-sat,{start}" for number, start in enumerate(SATURDAYS)]
    manifest = write(weeks / "m.csv", "\n".join(["path,session_id,start_time", *rows]))
    log = write(weeks / "ads.csv", "session_id,ad_id,start,duration\n007-sat,x,0,4")
    with pytest.raises(hpe.HpeError, match=r"any of 2 nights.*'007-sat@20260314T200000Z'"):
        hpe.run(manifest, weeks / "store", ads=log)
    write(log, f"session_id,ad_id,start,duration\n007-sat@20260314T200000Z,x,0,4\n{SECOND},y,0,4")
    store = hpe.run(manifest, weeks / "store", ads=log).store
    assert airings(store) == [["007-sat", "x", 3], [SECOND, "y", 0]]


def test_without_start_times_a_session_is_what_is_listed_together(weeks):
    for number in 0, 1:
        store = hpe.extract(week(weeks, number, start=False), weeks / "store").store
    assert store.recordings.session_id.nunique() == 2
    both = write(weeks / "m.csv", "path,session_id\nw0.mp4,007-sat\nw1.mp4,007-sat")
    assert (
        hpe.extract(both, weeks / "store").store.recordings.session_id.tolist() == ["007-sat"] * 2
    )


def test_a_late_file_joins_the_session_of_its_evening(weeks, clip):
    late = staging.film(weeks / "late.mp4", staging.frames(1, staging.glancing))
    for number in 0, 1:
        hpe.extract(week(weeks, number), weeks / "store")
    row = f"{late},007,007-sat,2026-03-22T00:30:00Z"
    manifest = write(weeks / "m.csv", f"path,household_id,session_id,start_time\n{row}")
    recordings = hpe.extract(manifest, weeks / "store").store.recordings
    assert sorted(recordings.session_id) == ["007-sat", SECOND, SECOND]


def test_a_column_that_is_left_out_keeps_its_values_and_an_empty_cell_clears_one(weeks):
    stated = {"recording_id": "r", "session_id": "s", "household_id": "h", "weight": 2}
    stated |= {"channel": "C4", "clock_offset_s": -1.5, "region": "north", "age": "old"}
    cameras_own = {"start_time": SATURDAYS[0], "rotation_deg": 0, "camera_above_m": 0.4}

    def given(**columns):
        lines = ["path", *columns], ["w0.mp4", *map(str, columns.values())]
        done = hpe.extract(write(weeks / "m.csv", "\n".join(map(",".join, lines))), weeks / "store")
        (row,) = done.store.recordings.to_dict("records")
        return {name: row.get(name) for name in stated}

    def described():
        return StoreState(Files(weeks / "store")).catalogue.get("r").described

    assert given(**stated, **cameras_own) == stated
    first = described()
    assert given(weight=3) == stated | {"weight": 3}
    assert given(household_id="g", region="") == stated | {
        "weight": 3,
        "household_id": "g",
        "region": None,
    }
    assert described() == replace(first, weight=3, household_id="g", segments={"age": "old"})


def test_a_corrected_start_outlasts_the_one_in_the_path(tmp_path, clip):
    put(clip, tmp_path / "v/20260314_150000.mp4")
    ads = write(tmp_path / "ads.csv", "ad_id,start,duration\nx,0,4")
    named = {"start_time_pattern": "%Y%m%d_%H%M%S", "timezone": "America/New_York"}
    store = hpe.run(tmp_path / "v", tmp_path / "store", ads=ads, **named).store
    assert store.airings.daypart.item() == "afternoon"
    manifest = write(tmp_path / "m.csv", "path,start_time\nv/20260314_150000.mp4,2026-03-14 21:00")
    for recordings in manifest, tmp_path / "v":
        assert hpe.run(recordings, tmp_path / "store").store.airings.daypart.item() == "prime time"


def test_a_file_named_in_the_repeated_hour_waits_alone_for_its_start(tmp_path, clip, other_clip):
    (
        put(clip, tmp_path / "v/20261024_200000.mp4"),
        put(other_clip, tmp_path / "v/20261025_013000.mp4"),
    )
    named = {"start_time_pattern": "%Y%m%d_%H%M%S", "timezone": "Europe/London"}
    done = hpe.extract(tmp_path / "v", tmp_path / "store", **named)
    advice = "start_time 2026-10-25T01:30:00+01:00 or 2026-10-25T01:30:00+00:00."
    assert done.extracted == 1 and done.failed["20261025_013000"].endswith(advice)
    row = "20261025_013000.mp4,2026-10-25T01:30:00+00:00"
    hpe.extract(write(tmp_path / "v/m.csv", f"path,start_time\n{row}"), tmp_path / "store")
    done = hpe.extract(tmp_path / "v", tmp_path / "store")
    assert done.complete and done.store.recordings.start_time.dt.hour.tolist() == [19, 1]


@pytest.mark.parametrize("with_ids", [False, True])
def test_a_renamed_home_counts_once_and_is_forgotten_whole(tmp_path, clip, other_clip, with_ids):
    def manifest(home):
        rows = [f"{h}/a.mp4,{f'{h}-a' * with_ids},{h},{h}-sat,{SATURDAYS[0]}" for h in (home, "g")]
        header = "path,recording_id,household_id,session_id,start_time"
        return write(tmp_path / "m.csv", "\n".join([header, *rows]))

    put(clip, tmp_path / "h07/a.mp4"), put(other_clip, tmp_path / "g/a.mp4")
    ads = write(tmp_path / "ads.csv", f"channel,ad_id,start,duration\nC4,x,{SATURDAYS[0]},2")
    own = write(tmp_path / "own.csv", "session_id,ad_id,start,duration\nh07-sat,y,2,2")
    tuned = f"household_id,channel,from,to\nh07,C4,{SATURDAYS[0]},21:00"
    hpe.extract(
        manifest("h07"), tmp_path / "store", ads=ads, tuning=write(tmp_path / "t.csv", tuned)
    )
    hpe.aggregate(tmp_path / "store", ads=own)
    (tmp_path / "h07").rename(tmp_path / "h007")
    done = hpe.run(manifest("h007"), tmp_path / "store")
    assert done.extracted == 0 and sorted(done.store.recordings.household_id) == ["g", "h007"]
    assert airings(done.store) == [["h007-sat", "x", 2], ["h007-sat", "y", 1]]
    hpe.forget(tmp_path / "store", "h007")
    assert naming(tmp_path / "store", "h07") == naming(tmp_path / "store", "h007") == []


def test_a_home_that_is_renamed_in_part_is_reported_and_can_be_finished(weeks, caplog):
    for number in 0, 1:
        hpe.extract(week(weeks, number), weeks / "store")
    (weeks / "w0.mp4").unlink()
    hpe.extract(write(weeks / "m.csv", "path,household_id\nw1.mp4,h7"), weeks / "store")
    assert "recordings by recording_id): 007" in caplog.text
    rest = write(weeks / "m.csv", "path,recording_id,household_id\nw0.mp4,w0,h7")
    assert hpe.extract(rest, weeks / "store").store.recordings.household_id.tolist() == ["h7"] * 2


def test_a_recording_filed_under_the_wrong_home_takes_none_of_its_tuning(weeks):
    rows = [f"{home},{channel},{SATURDAYS[0]},21:00" for home, channel in (("g", "A"), ("h", "B"))]
    tuning = write(weeks / "t.csv", "\n".join(["household_id,channel,from,to", *rows]))
    rows = [f"{channel},{channel.lower()},{SATURDAYS[0]},4" for channel in "AB"]
    ads = write(weeks / "ads.csv", "\n".join(["channel,ad_id,start,duration", *rows]))
    manifest = write(weeks / "m.csv", f"path,household_id,start_time\nw0.mp4,g,{SATURDAYS[0]}")
    hpe.extract(manifest, weeks / "store", ads=ads, tuning=tuning)
    store = hpe.run(write(manifest, "path,household_id\nw0.mp4,h"), weeks / "store").store
    assert airings(store) == [["none", "a", 0], ["w0", "b", 3]]
    assert hpe.logs(weeks / "store").rows.tolist() == [2, 2]


@pytest.mark.parametrize("start", ["2026-03-14T21:00:00Z", "2026-04-03T20:00:00Z"])
@pytest.mark.parametrize("path", ["done/w0.mp4", "renamed.mp4"])
def test_a_file_that_is_moved_as_its_start_is_corrected_counts_once(weeks, path, start):
    hpe.extract(week(weeks, 0), weeks / "store")
    put(weeks / "w0.mp4", weeks / path), (weeks / "w0.mp4").unlink()
    done = hpe.extract(write(weeks / "m.csv", f"path,start_time\n{path},{start}"), weeks / "store")
    assert done.extracted == 0 and f"{done.store.recordings.start_time.item():%FT%TZ}" == start


def test_a_file_that_is_still_on_its_server_has_not_moved(tmp_path, clip):
    memory, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    for home in "gh":
        memory.put_file(str(clip), f"{root}/{home}/a.mp4")
        manifest = write(tmp_path / "m.csv", f"path,household_id\n{root}/{home}/a.mp4,{home}")
        store = hpe.extract(manifest, tmp_path / "store").store
    assert store.recordings.household_id.tolist() == ["g", "h"]


def test_other_footage_under_one_name_is_another_recording(tmp_path, clip, other_clip):
    watching = staging.film(tmp_path / "w.mp4", staging.frames(4, lambda t: [staging.Person()]))
    for source, ad in zip((clip, other_clip, watching), "xyz", strict=True):
        put(source, tmp_path / "v/tonight.mp4")
        log = write(tmp_path / "ads.csv", f"recording_id,ad_id,start,duration\ntonight,{ad},0,4")
        done = hpe.run(tmp_path / "v", tmp_path / "store", ads=log)
    assert airings(done.store) == [
        ["tonight", "x", 3],
        ["tonight@2", "y", 0],
        ["tonight@3", "z", 4],
    ]
    assert hpe.run(tmp_path / "v", tmp_path / "store").extracted == 0
    write(log, "recording_id,ad_id,start,duration\ntonight@1,q,0,4")
    assert airings(hpe.aggregate(tmp_path / "store", ads=log).store)[0] == ["tonight", "q", 3]


def test_a_night_that_cannot_be_read_keeps_its_ads_from_the_next(tmp_path):
    casts = staging.glancing, lambda t: [staging.Person(yaw=56)]
    for cast, name, ad in zip(casts, ("a", "a@2"), "xy", strict=True):
        path = staging.film(tmp_path / "a.mp4", staging.frames(4, cast), options={"crf": "8"})
        os.truncate(path, path.stat().st_size - 2000 * (ad == "x"))  # as after a power cut
        hpe.extract(path, tmp_path / "store")
        log = write(tmp_path / f"{ad}.csv", f"recording_id,ad_id,start,duration\n{name},{ad},0,4")
        store = hpe.aggregate(tmp_path / "store", ads=log).store
    assert store.recordings.status.tolist() == ["failed", "ok"]
    assert store.airings.query("reason.isna()").ad_id.tolist() == ["y"]


def test_a_video_that_an_earlier_release_failed_on_is_tried_once_more(tmp_path, monkeypatch):
    video = write(tmp_path / "a.mp4", "nothing")
    with monkeypatch.context() as patch:
        patch.setattr("hpe.jobs.stages.tasks.release", lambda: "0.1.0")
        hpe.extract(video, tmp_path / "store")
    assert [hpe.extract(video, tmp_path / "store").extracted for _ in range(2)] == [1, 0]


def cut_short(whole, path):
    shutil.copy(whole, path)
    os.truncate(path, path.stat().st_size // 2)


def with_a_hole(whole, path):
    content = whole.read_bytes()
    path.write_bytes(content[:9000] + bytes(2000) + content[11000:])


def encoded_again(whole, path):
    with av.open(str(whole)) as video:
        pictures = [frame.to_ndarray(format="bgr24") for frame in video.decode(video=0)]
    staging.film(path, pictures, options={"crf": "23", "g": "25"})


@pytest.fixture(scope="module")
def lit_by_a_screen(tmp_path_factory):
    gains = np.random.default_rng(0).uniform(0.97, 1.03, 80)
    pictures = staging.frames(8, staging.glancing, lambda t, frame: frame * gains[round(10 * t)])
    return staging.film(tmp_path_factory.mktemp("lit") / "whole.mkv", pictures)


@pytest.mark.parametrize("earlier", [cut_short, with_a_hole, cameras.copy, encoded_again])
def test_the_same_footage_completed_or_repaired_replaces(tmp_path, lit_by_a_screen, earlier):
    earlier(lit_by_a_screen, tmp_path / "a.mkv")
    hpe.extract(tmp_path / "a.mkv", tmp_path / "store")
    done = hpe.run(put(lit_by_a_screen, tmp_path / "a.mkv"), tmp_path / "store")
    assert done.complete and done.extracted == 1 and attentive_s(done.store) == {"a": 7}


def test_a_stream_that_is_cut_short_replaces_nothing(tmp_path):
    """MPEG-TS declares no length, so half of it reads as a whole, shorter file."""
    path = staging.film(
        tmp_path / "a.ts", staging.frames(8, staging.glancing), options={"crf": "8"}
    )
    hpe.extract(path, tmp_path / "store")
    os.truncate(path, path.stat().st_size // 2)
    done = hpe.extract(path, tmp_path / "store")
    assert "earlier results stand" in done.failed["a"] and done.store.recording("a").duration_s == 8
