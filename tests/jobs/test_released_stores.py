"""Stores that released versions wrote. Each must open, whole, in every later release."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.schemas import paths, tables
from tests.staging import write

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
