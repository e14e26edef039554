"""Changing channel is leaving the ad. Footage that begins or ends during it is not."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pytest import approx

import hpe
from tests import scripted
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")


def at(second):
    return (datetime(2026, 3, 1, 20, tzinfo=UTC) + timedelta(seconds=second)).isoformat()


def aggregated(folder, homes, ads=(("A", "x", 5, 10),)):
    """Each home is its script, its channels with the second at which each ends, and its extras."""
    recordings, tuning = [], ["household,channel,from,to"]
    for number, (script, channels, extra) in enumerate(homes):
        recordings.append((f"h{number}", script, {"start": at(0)} | extra))
        starts = [0, *(end for _, end in channels)]
        spells = zip(channels, starts, strict=False)
        tuning += [f"h{number},{name},{at(s)},{at(end)}" for (name, end), s in spells if name]
    log = ["channel,ad_id,start,duration", *(f"{c},{ad},{at(s)},{n}" for c, ad, s, n in ads)]
    return hpe.aggregate(
        scripted.make(folder / "store", *recordings),
        ads=write(folder / "ads.csv", "\n".join(log)),
        tuning=write(folder / "tuning.csv", "\n".join(tuning)),
    ).store


WHOLE = "a" * 20


@pytest.mark.parametrize(
    ("script", "channels", "extra", "expected"),
    [
        (WHOLE, [("A", 8), ("B", 20)], {}, (0.3, 1, 0)),
        (WHOLE, [("A", 8)], {}, (0.3, 1, 0)),
        (WHOLE, [("A", 8), ("B", 20)], {"dark": range(8, 20)}, (0.3, 1, 0)),
        (WHOLE, [("A", 8), ("B", 12), ("A", 20)], {}, (0.6, 1, 1)),
        (WHOLE, [("A", 8), ("A", 20)], {}, (1, 0, 1)),
        (WHOLE, [("A", 8), (None, 9), ("A", 20)], {}, (1, 0, 1)),
        (WHOLE[:8], [("A", 20)], {}, (1, 0, 1)),
        (WHOLE[:8], [("A", 8)], {}, (1, 0, 1)),
        (WHOLE[:8], [("A", 10), ("B", 20)], {}, (1, 0, 1)),
        (WHOLE, [("B", 8), ("A", 20)], {}, (np.nan,) * 3),
        (WHOLE, [("A", 30)], {"start": at(8)}, (np.nan,) * 3),
    ],
    ids=[
        *("zaps", "switches off", "zaps and the room goes dark", "zaps and returns"),
        *("same channel twice", "a gap of one second in the log", "footage ends"),
        *("footage and log end", "zaps after the footage", "tunes in late", "footage begins late"),
    ],
)
def test_one_home(tmp_path, script, channels, extra, expected):
    ad = aggregated(tmp_path, [(script, channels, extra)]).ad_metrics.iloc[0]
    assert ad.attention_rate == 1
    assert (ad.starter_attention, ad.tune_away_rate, ad.retention) == approx(expected, nan_ok=True)


@pytest.mark.parametrize(("next_channel", "tune_away_rate"), [("A", 0), ("B", 1)])
def test_an_ad_cut_off_by_the_next_is_zapped_only_on_another_channel(
    tmp_path, next_channel, tune_away_rate
):
    homes = [(WHOLE, [("A", 20)] if next_channel == "A" else [("A", 9), ("B", 20)], {})]
    store = aggregated(tmp_path, homes, [("A", "x", 5, 10), (next_channel, "y", 9, 10)])
    assert store.ad_metrics.set_index("ad_id").tune_away_rate["x"] == tune_away_rate


def test_an_ad_that_most_homes_zap_comes_last(tmp_path):
    script = "a" * 17 + "aaaaaasss" + "a"
    homes = [(script, [("A", 8), ("B", 15), ("A", 27)], {})] * 18 + [(script, [("A", 27)], {})] * 2
    store = aggregated(tmp_path, homes, [("A", "x", 5, 10), ("A", "y", 16, 10)])
    y, x = (row for _, row in store.ad_metrics.iterrows())
    assert (x.ad_id, x.attention_rate, y.attention_rate) == ("x", 1, approx(0.7))
    figures = x[["starter_attention", "attentive_s_per_starter", "tune_away_rate", "retention"]]
    assert (*figures, x.hold) == approx((0.37, 3.7, 0.9, 0.1, 0.1))
    curve = store.ad_seconds.query("ad_id == 'x'")
    assert curve.tune_away_rate.tolist() == approx([0] * 3 + [0.9] * 7)
    assert curve.starter_attention.tolist() == approx([1] * 3 + [0.1] * 7)
    assert not hpe.analyse(store).comparisons.separable.item(), "x is always first in its break"
    later = [
        (script + "a" * 20 + script[15:], [*channels[:-1], ("A", 60)], {})
        for _, channels, _ in homes
    ]
    apart = [("A", "x", 5, 10), ("A", "y", 48, 10)]
    found = hpe.analyse(aggregated(tmp_path / "apart", later, apart))
    assert found.comparisons[["a", "b", "clear"]].values.tolist() == [["y", "x", True]]
    assert found.standings.zapped.tolist() == [False, True]
