"""A copy test needs only `ad_id` in its manifest."""

import pandas as pd
import pytest
from pytest import approx

import hpe
from tests import scripted
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")


def test_a_manifest_alone_gives_each_ads_figures_and_can_be_corrected(videos, tmp_path):
    rows = "path,household_id,Ad ID,Ad name,brand,name\na.mp4,g,007,Surf,Acme,Ann\nb.mp4,h,{},,,Bo"
    manifest = write(videos / "m.csv", rows.format("007") + "\nc.mp4,i,,,,Cy")
    ad = hpe.run(manifest, tmp_path / "store").store.ad_metrics.iloc[0]
    assert (ad.ad_id, ad["name"], ad.brand, ad.airings, ad.duration_s) == (
        "007",
        "Surf",
        "Acme",
        2,
        4,
    )
    assert ad.starter_attention == approx(0.75, abs=0.03) and pd.isna(ad.tune_away_rate)
    done = hpe.run(write(manifest, rows.format("8")), tmp_path / "store")
    assert done.extracted == 0 and sorted(done.store.airings.ad_id) == ["007", "8"]


def test_each_file_of_a_session_is_its_own_ad_unless_a_log_says_when(tmp_path):
    files = [
        (f"{ad}{n}", script, {"session_id": f"s{n}", "segments": {"ad_id": ad}})
        for n in range(8)
        for ad, script in (("x", "aaaaaaaa"), ("y", "assssssa"))
    ]
    store = hpe.aggregate(scripted.make(tmp_path / "store", *files)).store
    found = hpe.analyse(store, compare=["x", "y"])
    assert found.ads.starter_attention.tolist() == [1, 0.25] and found.comparisons.clear.item()
    assert not found.breakdowns.by.str.contains("ad_id").any()
    log = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nx0,x,2,4")
    airings = hpe.aggregate(tmp_path / "store", ads=log).store.airings.query("session_id == 's0'")
    assert airings[["ad_id", "source", "duration_s"]].values.tolist() == [
        ["x", "log", 4],
        ["y", "manifest", 8],
    ]
