"""Each metric against a case that is worked out by arithmetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import hpe
from hpe.jobs.metrics.ads import attention_index
from tests import scripted
from tests.staging import assert_same, write

pytestmark = pytest.mark.usefixtures("in_process")


def aggregated(folder, log, *recordings, **changes):
    folder.mkdir(exist_ok=True)
    store = scripted.make(folder / "store", *recordings)
    return hpe.aggregate(store, ads=write(folder / "ads.csv", log), **changes).store


@pytest.fixture
def worked(tmp_path, in_process):
    """The ad runs from second 5 to 15. Home two weighs 3, and is dark for the last 2 s of it."""
    return aggregated(
        tmp_path,
        "ad_id,start,duration,cost,impressions\nx,5,10,1000,20000",
        ("one", "aaaaa" "aaaaaaaadd" "aaaaa", "aaaaa" "aaasss...." "....."),
        ("two", "aaass" "sssassss.." "aaaaa", {"weight": 3.0, "dark": (13, 14)}),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("present_s", 10 + 6 + 8),
        ("attentive_s", 8 + 3 + 1),
        ("attention_rate", (11 + 3 * 1) / (16 + 3 * 8)),
        ("households", 2),
        ("effective_households", 16 / 10),
        ("presence_rate", 1),
        ("co_viewing", (16 + 3 * 8) / (10 + 3 * 8)),
        ("retention", 1 / 2),
        ("starter_attention", (11 + 3 * 1) / (20 + 3 * 8)),
        ("attentive_s_per_starter", (11 + 3 * 1) / (2 + 3)),
        ("tune_away_rate", np.nan),
        ("viewable_rate", 1),
        ("attended_rate", 2 / 5),
        ("attentive_s_per_viewable", 14 / 5),
        ("attentive_s_per_1000", 1000 * 14 / 4),
        ("cost_per_attentive_s", 1000 / 20000 / (14 / 5)),
        ("programme_gap", 14 / 40 - (10 + 5 + 3 * 8) / (10 + 5 + 3 * 10)),
        ("capture", 6 / (6 + 3 * 3)),
        ("hold", 0),
        ("down_share", 2 / 40),
        ("neighbour_share", 3 / 40),
        ("unmeasured_s", 2),
    ],
)
def test_metric(worked, metric, expected):
    assert worked.ad_metrics[metric].item() == approx(expected, nan_ok=True)


def test_curve_is_weighted_and_null_where_nobody_was(worked):
    curve = worked.ad_seconds.set_index("second").attention_rate
    assert curve[[0, 3, 6, 8]].tolist() == approx([2 / 5, 4 / 5, 1 / 4, 0])


def test_edges_between_seconds_are_not_rounded(tmp_path):
    store = aggregated(tmp_path, "ad_id,start,duration\nx,2.75,4.5", ("one", "aaaassssaa"))
    assert store.ad_metrics[["present_s", "attentive_s"]].values.tolist() == [[4.5, 1.25]]
    assert store.ad_seconds.attention_rate.tolist() == approx([1, 0.25, 0, 0, 0])
    assert not store.exposures.attended.item()


def test_an_ad_that_empties_the_room_is_not_flattered(tmp_path):
    store = aggregated(
        tmp_path, "ad_id,start,duration\nx,4,10\ny,14,4", ("one", "aaaaaa" + "." * 14)
    )
    x, y = (row for _, row in store.ad_metrics.iterrows())
    assert (x.attention_rate, x.starter_attention, x.presence_rate, x.retention) == (1, 0.2, 0.2, 0)
    assert np.isnan(y.attention_rate) and y.presence_rate == 0 and y.households == 0


def test_hold_counts_those_captured_who_attend_at_the_end(tmp_path):
    scripts = "aaaaaaaaaa", "aaaassssss", "sssssssaaa"
    store = aggregated(tmp_path, "ad_id,start,duration\nx,0,10", ("one", *scripts))
    assert store.ad_metrics[["capture", "hold"]].values[0].tolist() == approx([2 / 3, 1 / 2])


def test_index_needs_five_other_ads_of_the_same_length():
    attentive, present = pd.Series([8.0, 4, 4, 4, 4, 4, 9]), pd.Series([10.0] * 7)
    index = attention_index(attentive, present, pd.Series([30.0] * 6 + [15.0]))
    assert index[:2].tolist() == approx([200, 100 * 0.4 / 0.48]) and np.isnan(index[6])
    assert (
        attention_index(attentive[1:], present[1:], pd.Series([30.0] * 6 + [15.0])[1:]).isna().all()
    )


def test_slots_wear_out_and_sensitivity(tmp_path):
    log = "ad_id,start,duration\nx,2,4\ny,6,4\nx,30,4"
    store = aggregated(tmp_path, log, ("one", "a" * 6 + "ss" + "a" * 23 + "sssaa"))
    found = hpe.analyse(store)
    assert dict(found.slots[["slot", "attention_rate"]].values) == {
        "first": 1,
        "last": 0.5,
        "alone": 0.25,
    }
    (worn,) = found.wear_out.itertuples()
    assert (worn.exposure, worn.attention_rate, worn.rate_at_first_exposure) == (2, 0.25, 1)
    assert np.isnan(worn.difference), "the second viewing had a slot of its own"
    y = found.sensitivity.set_index("ad_id").loc["y"]
    assert (y.attention_rate, y.early, y.late) == (0.5, 0.5, 1)
    assert found.funnel.airings.tolist() == [3, 3, 3, 3, 2]


def test_a_range_of_dates_keeps_the_count_of_exposures(tmp_path):
    nights = [
        (
            f"n{day}",
            script,
            {
                "household_id": "h",
                "start": f"2026-03-0{day}T20:00:00+00:00",
            },
        )
        for day, script in ((1, "aaaaaa"), (2, "aaasss"))
    ]
    store = aggregated(tmp_path, "ad_id,start,duration,brand\nx,0,6,B", *nights)
    found = hpe.analyse(store, since="2026-03-02")
    assert found.ads.attention_rate.item() == 0.5 and found.wear_out.exposure.item() == 2
    assert found.breakdowns[["by", "value"]].values.tolist() == [
        ["brand", "B"],
        ["length", "6 s"],
        ["day", "2026-03-02"],
    ]
    with pytest.raises(hpe.HpeError, match="2026-03-01 to 2026-03-02"):
        hpe.analyse(store, since="2027-01-01")


_stretch = st.tuples(st.sampled_from("aasd."), st.integers(3, 5)).map(
    lambda pair: pair[0] * pair[1]
)
_script = st.lists(_stretch, min_size=6, max_size=6).map(
    lambda parts: ("aaaa" + "".join(parts))[:22]
)


@settings(max_examples=10)
@given(
    st.lists(_script, min_size=1, max_size=2),
    st.integers(3, 19),
    st.permutations(["x,1.5,6", "y,7.5,5.25", "x,14,7"]),
)
def test_splitting_a_recording_or_reordering_a_log_changes_nothing(
    tmp_path_factory, scripts, cut, rows
):
    def log(ordered):
        return "\n".join(["session_id,ad_id,start,duration", *(f"s,{row}" for row in ordered)])

    whole = aggregated(tmp_path_factory.mktemp("whole"), log(sorted(rows)), ("s", *scripts))
    halves = [
        (f"part{n}", *(s[part] for s in scripts), {"session_id": "s"})
        for n, part in ((9, slice(cut)), (10, slice(cut, None)))
    ]
    split = aggregated(tmp_path_factory.mktemp("split"), log(rows), *halves)
    assert_same(whole, split, ["spans", "airings", "exposures", "ad_seconds", "ad_metrics"])
    exposures = whole.exposures
    assert (exposures.attentive_s <= exposures.present_s).all()
    assert (exposures.present_s <= exposures.measured_s).all()
    spans = whole.spans.query("state == 'attentive'")
    assert (spans.end_s - spans.start_s).sum() == approx(whole.viewer_seconds.attentive_s.sum())
