"""Stores that released versions wrote. Each must open, whole, in every later release."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import hpe
from hpe.jobs import opening
from hpe.jobs.inputs import run_inputs
from hpe.jobs.schedule import log_changes
from hpe.jobs.schedule.layout import PlacedRecording, Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store import formats
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths, tables
from hpe.schemas.settings import Inputs
from tests.jobs.stopping import stopped_at_each_change
from tests.staging import assert_same, write

FORMAT_1 = Path(__file__).parents[1] / "fixtures/store-format-1"
FORMAT_2 = FORMAT_1.with_name("store-format-2")
"""Two of the demo's homes on two nights, with logs and creatives. A third home was forgotten."""
FORMAT_1_TABLES = [name for name in tables.ALL if (FORMAT_1 / name).exists()]


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "store")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_format_1_store_is_read_whole_and_reading_changes_nothing(old, tmp_path):
    store = hpe.Store(old)
    for name, schema in tables.ALL.items():
        rows = store.table(name)
        assert set(schema.names) <= set(rows)
        assert len(rows) == (len(pd.read_parquet(old / name)) if name in FORMAT_1_TABLES else 0)
    assert store.table("frames", ["noise"]).noise.isna().all()
    assert len(store.of_recording("faces", "home1")) and store.recording("home1").status == "ok"
    status = hpe.status(old)
    assert (status["format_version"], status["recordings"]["ok"], status["problems"]) == (1, 8, [])
    analysis = hpe.analyse(store, since="2026-01-01")
    assert analysis.comparisons.clear.any() and analysis.funnel.airings[0] == 24
    hpe.report(old, out=tmp_path / "report")
    assert contents(old) == contents(FORMAT_1)


def test_a_format_1_store_aggregates_without_its_videos_and_grows(old, tmp_path, clip):
    stored = {name: pd.read_parquet(old / name) for name in FORMAT_1_TABLES}
    log = write(tmp_path / "ads.csv", "ad_id,start,duration\nnew,0,2")
    done = hpe.run(clip, old, ads=log)
    assert done.complete and done.sessions_aggregated == 9
    rates = done.store.ad_metrics.set_index("ad_id").attention_rate.drop("new")
    assert rates.to_dict() == approx(
        stored["ad_metrics"].set_index("ad_id").attention_rate.to_dict(), abs=0.03
    )
    for name in ("recordings", "frames", "faces"):
        now = pd.read_parquet(old / name).query("recording_id != 'clip'")
        assert set(tables.ALL[name].names) <= set(now)
        columns = stored[name].columns.drop("date", errors="ignore")
        pd.testing.assert_frame_equal(now[columns].reset_index(drop=True), stored[name][columns])
    assert not any((old / path).exists() for path in formats.FORMAT_1_FILES)
    assert done.store.files.read_json(paths.SETTINGS) == {}


def test_a_format_1_stores_log_can_be_listed_and_corrected(old, tmp_path, in_process):
    assert hpe.logs(old)[["log", "rows"]].values.tolist() == [["earlier-ads-1", 24]]
    log = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nhome1,new,0,2")
    done = hpe.aggregate(old, ads=log, replaces="earlier-ads-1")
    assert str(done.airings) == "1 added, 0 moved, 3 removed"
    assert sorted(done.store.ad_metrics.airings) == [1, 7, 7, 7]


HOME_1 = [
    "DEMO-DOG,4,6,Seaside Snacks",
    "DEMO-CAR,10,6,Example Motors",
    "DEMO-LOAN,16,6,Sample Bank",
]


@pytest.mark.parametrize(
    ("rows", "changes"),
    [
        ([HOME_1[0].replace(",4,6", ",0,2"), *HOME_1[1:]], "0 added, 1 moved, 0 removed"),
        (HOME_1[:2], "0 added, 0 moved, 1 removed"),
        (["late,0,2,"], "1 added, 0 moved, 0 removed"),
        (HOME_1[:1], "0 added, 0 moved, 0 removed"),
    ],
    ids=["a spot moved", "a spot dropped", "a late row", "one advertiser's"],
)
def test_a_format_1_stores_log_is_known_by_its_spots(old, tmp_path, in_process, rows, changes):
    lines = ["recording_id,ad_id,start,duration,brand", *(f"home1,{row}" for row in rows)]
    done = hpe.extract(
        write(tmp_path / "m.csv", "path,recording_id\ngone.mp4,home1"),
        old,
        ads=write(tmp_path / "ads.csv", "\n".join(lines)),
    )
    assert str(done.airings) == changes


def test_dayparts_of_times_that_were_stored_without_a_zone(old, tmp_path, in_process, caplog):
    evening = pd.Timestamp("2026-03-13T21:00-05:00")
    catalogue = pd.read_parquet(old / formats.CATALOGUE)[:1]
    dated = catalogue.assign(start_time=evening.tz_convert("UTC"), local_date="2026-03-13")
    pq.write_table(
        pa.Table.from_pandas(dated, pq.read_schema(old / formats.CATALOGUE)),
        old / formats.CATALOGUE,
    )
    ads = pd.read_parquet(old / formats.AD_LOG)[:2].assign(
        wall_clock=True,
        local_date="2026-03-13",
        start_s=[evening.timestamp() + 4, evening.timestamp() - 7 * 3600],
    )
    ads.to_parquet(old / formats.AD_LOG)
    assert hpe.aggregate(old).store.airings.daypart.isna().all()
    assert "2 airings have no daypart" in caplog.text
    airings = hpe.aggregate(old, timezone="America/New_York").store.airings
    assert airings.daypart.tolist() == ["prime time", "afternoon"]


def test_a_format_1_stores_wall_clock_logs_keep_their_days_and_what_they_replaced(old, tmp_path):
    def seconds(time):
        return pd.Timestamp(f"2026-03-{time}-05:00").timestamp()

    ads = pd.read_parquet(old / formats.AD_LOG)[:4].assign(
        log=[1, 1, 1, 2],
        wall_clock=True,
        audience_kind=["channel"] * 3 + ["household_id"],
        audience=["A", "A", "A", "h"],
        ad_id=list("wxyz"),
        start_s=[seconds(time) for time in ("13 18:00", "13 21:00", "14 21:00", "13 21:01")],
        local_date=["2026-03-13", "2026-03-13", "2026-03-14", "2026-03-13"],
        span_from_s=seconds("13 18:00"),
        span_to_s=[seconds("14 22:00")] * 3 + [seconds("13 22:00")],
    )
    ads.to_parquet(old / formats.AD_LOG)
    tuned = {"from_s": seconds("13 17:00"), "to_s": seconds("14 23:00"), "delay_s": 0.0}
    tuning = pd.DataFrame({"household_id": ["h"], "channel": "A"} | tuned)
    tuning.to_parquet(old / formats.TUNING_LOG)
    state = StoreState(Files(old))
    matcher = Matcher(state.logs(state.ad_log.partitions, state.tuning_log.partitions))
    recording = PlacedRecording("r", "", 0, 1e5, 0, None, (), (1, 1), True, False, ())
    session = Session("s", "h", True, 1, "2026-03-13", seconds("13 17:00"), (recording,))
    assert sorted(matcher.rows.ad_id[matcher(session, 2e5)["row"]]) == ["y", "z"]
    log = write(tmp_path / "a.csv", "channel,ad_id,start,duration\nA,q,2026-03-13T20:00-05:00,5")
    rows = run_inputs.read(None, log, None, Inputs()).ads.rows
    changes = log_changes.add_ads(state, rows, "2026-04-01", ["earlier-ads-1"])[1]
    assert str(changes) == "1 added, 0 moved, 2 removed"
    assert hpe.logs(old).log.tolist() == ["earlier-ads-1", "earlier-ads-2", "earlier-tuning"]


def test_an_upgrade_survives_a_stop_at_any_point(old, tmp_path, in_process, monkeypatch):
    def upgrade(store):
        with opening.locked(Files(store)):
            pass

    def stored_rows(store):
        index = Files(store).read_json(paths.INDEX)
        logs = [own["path"] for own in index["tables"]["ad_log"]["partitions"].values()]
        files = list((store / paths.STATE).rglob("*.parquet"))
        return sum(len(pd.read_parquet(store / path)) for path in logs), len(files)

    upgrade(old)
    for store in stopped_at_each_change(monkeypatch, FORMAT_1, tmp_path, upgrade):
        assert hpe.status(store)["recordings"]["ok"] == 8
        try:
            assert len(pd.read_parquet(store / "recordings")) == 8
        except pa.ArrowInvalid as error:
            assert "upgrade-unfinished-run-hpe-aggregate" in str(error)
        try:
            assert len(hpe.Store(store).recordings) == 8
        except hpe.HpeError as error:
            assert "finish it with `hpe aggregate`" in str(error)
        upgrade(store)
        status = hpe.status(store)
        assert (status["format_version"], status["problems"]) == (paths.FORMAT_VERSION, [])
        assert_same(hpe.Store(store), hpe.Store(old), ["recordings", "frames", "faces"])
        assert stored_rows(store) == stored_rows(old) and stored_rows(old)[0] == 24


def test_a_format_1_store_that_was_stopped_in_a_second_extraction_gets_its_results_back(
    old, in_process
):
    catalogue = pq.read_table(old / formats.CATALOGUE)
    pending = pa.repeat("pending", len(catalogue))
    column = catalogue.column_names.index("status")
    pq.write_table(catalogue.set_column(column, "status", pending), old / formats.CATALOGUE)
    assert hpe.aggregate(old).store.ad_metrics.airings.tolist() == [8, 8, 8]


def test_a_file_that_was_lost_before_the_upgrade_fails_its_session_alone(old, in_process):
    next(old.glob("frames/date=*/home2-*")).unlink()
    done = hpe.aggregate(old)
    assert list(done.failed_sessions) == ["home2"]
    assert done.store.ad_metrics.airings.tolist() == [8, 8, 8]


def test_a_format_2_store_is_read_whole_and_reading_changes_nothing(tmp_path):
    old = shutil.copytree(FORMAT_2, tmp_path / "store")
    for folder in (path for path in FORMAT_2.glob("[a-z]*") if path.is_dir()):
        stored, read = pd.read_parquet(folder), hpe.Store(old).table(folder.name)
        assert len(read) == len(stored) and set(stored) <= set(read)
    assert hpe.status(old)["recordings"]["ok"] == 2
    assert hpe.logs(old).rows.tolist() == [9, 2]
    stored = pd.read_parquet(old / "ad_metrics")
    pd.testing.assert_frame_equal(hpe.analyse(old).ads[stored.columns], stored)
    assert hpe.analyse(old, brand="Seaside Snacks").ads.airings.tolist() == [2]
    assert contents(old) == contents(FORMAT_2)


def test_a_format_2_store_aggregates_without_its_videos_or_creatives(tmp_path, in_process):
    old = shutil.copytree(FORMAT_2, tmp_path / "store")
    done = hpe.aggregate(old, programme_s=20)  # a new setting, so that nothing derived is kept
    assert done.complete and done.sessions_aggregated == 2
    stored, now = (
        pd.read_parquet(store / "ad_metrics").set_index("ad_id").attention_rate.to_dict()
        for store in (FORMAT_2, old)
    )
    assert now == approx(stored, abs=0.03) and hpe.status(old)["format_version"] == 3
    assert not list(old.glob("_state/totals/*")) and not list(old.glob("_state/tallies/*-14-*"))
    assert done.store.sessions.clock_correction_s.tolist() == approx([0, -3], abs=0.1)
    counted = done.store.airings.query("reason.isna()")
    assert counted[["source", "buy_type"]].values.tolist() == [["both", "spot"]] * 6
    manifest = write(tmp_path / "m.csv", f"path,household_id\n{write(tmp_path / 'x.mp4', 'x')},h8")
    assert hpe.run(manifest, old, creatives="").store.recordings.household_id.tolist() == [
        "h2",
        "h4",
    ]
