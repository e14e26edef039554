"""Every table opens in pandas, Polars, DuckDB and Dask, full or empty, with all its columns."""

import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hpe
from hpe.jobs import opening
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from tests import scripted
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")

PARTITIONED = [*tables.BY_RECORDING, *tables.BY_DATE]


def with_pandas(folder, since):
    return pd.read_parquet(folder, filters=since and [("date", ">=", since)])


def with_dask(folder, since):
    return dd.read_parquet(folder, filters=since and [("date", ">=", since)]).compute()


def with_polars(folder, since):
    rows = pl.scan_parquet(folder)
    return (rows.filter(pl.col("date") >= pl.lit(since).str.to_date()) if since else rows).collect()


def with_duckdb(folder, since):
    query = "select * from read_parquet(?)" + " where date >= ?" * bool(since)
    with duckdb.connect() as connection:
        return connection.execute(query, [f"{folder}/**/*.parquet", *filter(None, [since])]).df()


def with_hpe(folder, since):
    return hpe.Store(folder.parent).table(folder.name, filters=since and [("date", ">=", since)])


every_reader = pytest.mark.parametrize(
    "read", [with_pandas, with_dask, with_polars, with_duckdb, with_hpe]
)


def two_nights(folder):
    """Only the second has a segment, and only the second has anyone at the ad."""
    home = {"household_id": "007"}
    first = "7", "....aa", home | {"start": "2026-03-01T20:00:00+00:00"}
    second = (
        "007",
        "aaas",
        home | {"start": "2026-03-02T20:00:00+00:00", "segments": {"region": "1"}},
    )
    log = write(folder / "ads.csv", "ad_id,start,duration\n007,0,4")
    for night in first, second:
        hpe.aggregate(scripted.make(folder / "store", night), ads=log)
    return folder / "store"


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for module in ("nightly", "forget"):
            patch.setattr(f"hpe.jobs.commands.{module}.Pool", scripted.InProcess)
        full, emptied = (two_nights(tmp_path_factory.mktemp(name)) for name in ("full", "emptied"))
        hpe.forget(emptied, "007")
    return {"full": full, "emptied": emptied, "new": scripted.make(full.with_name("new"))}


def rows_in(files):
    return sum(pq.read_metadata(path).num_rows for path in files)


@every_reader
def test_full_tables(stores, read):
    for name, schema in tables.ALL.items():
        folder = stores["full"] / name
        rows = read(folder, None)
        extra = ["date"] * (name in PARTITIONED) + ["region"] * (name == "recordings")
        assert list(rows.columns) == schema.names + extra, name
        assert len(rows) == rows_in(folder.rglob("*.parquet")), name
        assert len(rows) or name not in [*tables.BY_DATE, "faces"], name
        if name in PARTITIONED:
            expected = rows_in(folder.glob("date=2026-03-02/*.parquet"))
            assert len(read(folder, "2026-03-02")) == expected, name
    assert sorted(read(stores["full"] / "recordings", None)["recording_id"]) == ["007", "7"]
    dates = read(stores["full"] / "sessions", None)["date"]
    assert sorted(str(date)[:10] for date in dates) == ["2026-03-01", "2026-03-02"]


@every_reader
@pytest.mark.parametrize("kind", ["new", "emptied"])
def test_empty_tables(stores, kind, read):
    for name, schema in tables.ALL.items():
        for since in [None, "2026-03-01"] if name in PARTITIONED else [None]:
            rows = read(stores[kind] / name, since)
            assert len(rows) == 0 and set(schema.names) <= set(rows.columns), name


@every_reader
def test_a_column_that_is_declared_later_is_null_in_older_rows(tmp_path, monkeypatch, read):
    store = scripted.make(tmp_path / "store", ("old", "aa"))
    wider = tables.BY_RECORDING["frames"].append(pa.field("later", pa.float32()))
    for declared in tables.BY_RECORDING, tables.ALL:
        monkeypatch.setitem(declared, "frames", wider)
    assert hpe.Store(store).table("frames", ["later"]).later.isna().tolist() == [True] * 10
    with opening.locked(Files(store)) as writer:
        rows = writer.files.read_table(paths.of_recording("frames", scripted.DAY, "old"), wider)
        rows = rows.set_column(len(wider) - 1, wider.field("later"), pa.array([1] * 10, "float32"))
        writer.files.write_table(paths.of_recording("frames", "2026-03-02", "new"), rows)
    later = pd.Series(list(read(store / "frames", None)["later"]), dtype=float)
    assert (len(later), later.sum()) == (20, 10) and hpe.status(store)["problems"] == []


def test_a_table_that_is_declared_later_is_not_missed_in_older_recordings(tmp_path, monkeypatch):
    store = scripted.make(tmp_path / "store", ("old", "aa"))
    schema = pa.schema([("recording_id", pa.string())])
    for declared in tables.BY_RECORDING, tables.ALL:
        monkeypatch.setitem(declared, "later", schema)
    opened = hpe.Store(store)
    assert opened.later.empty and opened.of_recording("later", "old").empty
    assert hpe.aggregate(store).complete and hpe.status(store)["problems"] == []
    assert pd.read_parquet(store / "later").empty
