"""Which airings reach which sessions, and what later logs and files do to them."""

import pandas as pd
import pytest

import hpe
from tests import scripted
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")
T = "2026-03-01T20:00"
WATCHING = "a" * 40


def at(second, **more):
    return {"start": f"{T}:{second:02}+00:00"} | more


@pytest.fixture
def job(tmp_path):
    def aggregate(*recordings, ads=None, tuning=None):
        logs = {
            name: text and write(tmp_path / f"{name}.csv", text)
            for name, text in (("ads", ads), ("tuning", tuning))
        }
        return hpe.aggregate(scripted.make(tmp_path / "store", *recordings), **logs).store

    return aggregate


def airings(store, *columns):
    rows = store.airings.sort_values(["session_id", "start_s", "ad_id"])[list(columns)]
    return [tuple(None if pd.isna(value) else value for value in row) for row in rows.values]


def test_wall_clock_log_reaches_the_homes_on_its_channel(job):
    store = job(
        ("one", WATCHING, at(0, channel="ITV")),
        ("two", WATCHING, at(5, channel="itv", clock_offset_s=-2.0)),
        ("three", WATCHING, at(0, channel="C4")),
        ads=f"channel,ad_id,start,duration\nITV,x,{T}:10Z,6\nITV,late,2026-03-01T23:00:00Z,6",
    )
    assert airings(store, "session_id", "ad_id", "start_s", "reason") == [
        ("one", "x", 10, None),
        ("two", "x", 7, None),
        (None, "late", None, "no recording"),
    ]


def test_tuning_cuts_an_ad_short_and_its_curve_stays_aligned(job):
    store = job(
        ("one", "a" * 20 + "s" * 20, at(0)),
        ads=f"channel,ad_id,start,duration\nA,x,{T}:10Z,10\nB,first,{T}:02Z,10\nB,y,{T}:12Z,10",
        tuning=f"household,channel,from,to,delay\none,A,{T}:00Z,{T}:14Z,0\none,B,{T}:14Z,{T}:59Z,0\n",
    )
    assert airings(store, "ad_id", "measured_s", "position")[:2] == [("x", 4, 1), ("y", 8, 2)]
    curve = store.ad_seconds.query("ad_id == 'y'").set_index("second").attention_rate
    assert curve.to_dict() == dict.fromkeys(range(2, 8), 1) | {8: 0, 9: 0}


def test_a_delay_moves_the_ads_and_zapping_back_counts_once(job):
    tuning = f"""household,channel,from,to,delay
        one,A,{T}:00Z,{T}:16Z,4
        one,B,{T}:16Z,{T}:20Z,0
        one,A,{T}:20Z,{T}:59Z,4"""
    store = job(
        ("one", WATCHING, at(0)), ads=f"channel,ad_id,start,duration\nA,x,{T}:10Z,10", tuning=tuning
    )
    assert airings(store, "start_s", "measured_s") == [(14, 6)]


def test_rows_that_do_not_count(job):
    log = """ad_id,start,duration,status,type
        news,0,5,,programme
        x,5,10,aired,ad
        x,5,10,aired,ad
        y,13,5,aired,ad
        z,20,5,not aired,ad
        p,26,4,aired,ad
        q,26,4,aired,ad
        cut,36,10,aired,ad
        after,50,10,aired,ad"""
    assert airings(job(("one", WATCHING), ads=log), "ad_id", "measured_s", "reason") == [
        ("x", 8, None),
        ("y", 5, None),
        ("p", 0, "conflict"),
        ("q", 0, "conflict"),
        ("cut", 4, None),
        ("after", 0, "not recorded"),
    ]


def test_files_of_a_session_overlap_and_leave_a_gap(job):
    parts = [(f"p{start}", "a" * 10, at(start, session_id="s")) for start in (0, 7, 20)]
    store = job(*parts, ads=f"session_id,ad_id,start,duration\ns,x,{T}:05Z,20")
    assert store.exposures[["viewer_id", "present_s"]].values.tolist() == [["s/1", 17]]
    room = store.spans[store.spans.viewer_id.isna()]
    assert room[["start_s", "end_s", "reason"]].values.tolist() == [[17, 20, "missing"]]
    assert store.viewer_seconds.groupby("recording_id").present_s.sum().to_dict() == {
        "p0": 10,
        "p20": 10,
        "p7": 7,
    }


def test_an_ad_logged_on_both_sides_of_a_cut_counts_once(job):
    parts = [(name, "a" * 10, {"session_id": "s"}) for name in ("p1", "p2")]
    store = job(*parts, ads="recording_id,ad_id,start,duration\np1,x,7,6\np2,x,-3,6")
    assert airings(store, "ad_id", "present_s") == [("x", 6)]


def test_a_log_of_offsets_given_again_replaces_its_airings_in_the_sessions_it_names(job):
    job(("one", WATCHING), ("two", WATCHING), ads="ad_id,start,duration\nold,0,5\nold,30,5")
    job(ads="recording_id,ad_id,start,duration\none,new,10,5")
    store = job(("three", WATCHING))
    assert airings(store, "session_id", "ad_id") == [("one", "new"), ("two", "old"), ("two", "old")]


def test_a_wall_clock_log_given_again_replaces_only_its_own_channels_day(job):
    header = "channel,ad_id,start,duration"
    job(
        ("one", WATCHING, at(0, channel="A")),
        ("two", WATCHING, at(0, channel="B")),
        ads=f"{header}\nA,x,{T}:00Z,5\nA,wrong,{T}:20Z,5\nB,b,{T}:20Z,5",
    )
    store = job(ads=f"{header}\nA,right,{T}:18Z,8")
    assert airings(store, "session_id", "ad_id") == [("one", "right"), ("two", "b")]
    assert set(store.ad_metrics.ad_id) == {"right", "b"}


def test_a_recording_that_comes_late_meets_the_stored_log(job):
    log = f"household_id,ad_id,start,duration\none,x,{T}:10Z,5\ntwo,x,{T}:10Z,5"
    assert job(("one", WATCHING, at(0)), ads=log).airings.reason.count() == 1
    assert airings(job(("two", WATCHING, at(0))), "session_id", "reason") == [
        ("one", None),
        ("two", None),
    ]


def test_a_log_that_matches_nothing_shows_both_ranges_and_replaces_nothing(job):
    job(("one", WATCHING, at(0)), ads="ad_id,start,duration\nx,0,5")
    with pytest.raises(
        hpe.HpeError,
        match=r"(?s)2026-03-01 15:00:00 UTC.*2026-03-01 20:00:00 UTC to 2026-03-01 20:00:40",
    ):
        job(ads="ad_id,start,duration\ny,2026-03-01T20:00:00+05:00,5")
    assert airings(job(), "ad_id") == [("x",)]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ("household_id,ad_id,start,duration\nh,x,0,5", "has 2 sessions"),
        ("Panelist,ad_id,start,duration\none,x,0,5", "'Panelist': its values look like"),
        (f"ad_id,start,duration\nx,{T}:00Z,5", "no channel column"),
        (
            "recording_id,ad_id,start,duration\nOne,x,0,5",
            "Its recording_id is 'One'; the recordings have 'one', 'two'",
        ),
    ],
)
def test_a_log_that_does_not_say_who_saw_it_is_refused(job, log, message):
    with pytest.raises(hpe.HpeError, match=message):
        job(*((n, WATCHING, at(0, household_id="h", channel=n)) for n in ("one", "two")), ads=log)


def test_only_changed_sessions_are_redone(tmp_path):
    store = scripted.make(tmp_path / "store", ("one", WATCHING), ("two", WATCHING))
    log = "recording_id,ad_id,start,duration\none,x,0,5\ntwo,x,{},5"
    counts = [
        hpe.aggregate(store, ads=write(tmp_path / "ads.csv", log.format(s))).sessions_aggregated
        for s in (0, 0, 9)
    ]
    assert counts == [2, 0, 1]
    assert hpe.aggregate(store, yaw_tolerance_deg=30).sessions_aggregated == 2
