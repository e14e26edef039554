"""Stores that released versions wrote. Each must open, whole, in every later release."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pytest import approx

import hpe
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import held
from hpe.schemas import paths, tables
from tests.staging import assert_same, stopped_at_each_change, write

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, paths.FORMAT_VERSION + 1))
def test_a_released_store_opens_and_grows(version, tmp_path, clip):
    fixture = FIXTURES / f"store-format-{version}"
    store = hpe.Store(shutil.copytree(fixture, tmp_path / "store"))
    stored = {name: pd.read_parquet(fixture / name) for name in tables.ALL}
    assert all(len(store.table(name)) == len(rows) > 0 for name, rows in stored.items())
    assert hpe.status(tmp_path / "store")["recordings"]["ok"] == len(stored["recordings"])
    assert hpe.analyse(store).comparisons.clear.any()

    log = write(tmp_path / "ads.csv", "ad_id,start,duration\nnew,0,2")
    assert hpe.run(clip, tmp_path / "store", ads=log, min_look_s=0.45).sessions_aggregated == 9
    rates = store.ad_metrics.set_index("ad_id").attention_rate.drop("new")
    assert rates.to_dict() == approx(
        stored["ad_metrics"].set_index("ad_id").attention_rate.to_dict(), abs=0.03
    )
    assert len(store.faces.query("recording_id != 'clip'")) == len(stored["faces"])


def test_an_upgrade_survives_a_stop_at_any_point(tmp_path, in_process, monkeypatch):
    fixture = FIXTURES / "store-format-1"
    upgraded = hpe.aggregate(shutil.copytree(fixture, tmp_path / "upgraded")).store
    frames = pd.read_parquet(tmp_path / "upgraded/frames")
    assert frames.noise.isna().all() and upgraded.files.read_json(paths.SETTINGS) == {}
    assert frames.drop(columns=["change", "noise"]).equals(pd.read_parquet(fixture / "frames"))

    def upgrade(store):
        with held(Files(store)):
            pass

    for store in stopped_at_each_change(monkeypatch, fixture, tmp_path, upgrade):
        upgrade(store)
        assert hpe.status(store)["format_version"] == paths.FORMAT_VERSION
        assert_same(hpe.Store(store), upgraded, ["recordings", "frames", "faces"])


def test_a_format_1_store_that_was_stopped_in_a_second_extraction_gets_its_results_back(tmp_path):
    store = shutil.copytree(FIXTURES / "store-format-1", tmp_path / "store")
    catalogue = pq.read_table(store / paths.CATALOGUE)
    pending = pa.repeat("pending", len(catalogue))
    column = catalogue.column_names.index("status")
    pq.write_table(catalogue.set_column(column, "status", pending), store / paths.CATALOGUE)
    assert hpe.aggregate(store).store.ad_metrics.airings.tolist() == [8, 8, 8]
