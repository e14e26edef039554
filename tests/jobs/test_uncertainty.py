import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from hpe.jobs.metrics import uncertainty


def homes(rates, ad_id="x", weight=1.0, **more):
    rows = {"ad_id": ad_id, "household_id": range(len(rates)), "weight": weight, "present_s": 10.0}
    return pd.DataFrame(rows | {"attentive_s": 10 * np.array(rates)} | more)


def test_equal_homes_give_students_interval():
    rates = [0.3, 0.5, 0.4, 0.7, 0.6]
    found = uncertainty.rates(homes(rates), ["ad_id"]).iloc[0]
    expected = stats.t.interval(0.95, 4, np.mean(rates), stats.sem(rates))
    assert (found.attention_rate_low, found.attention_rate_high) == approx(expected)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (homes([0.1, 0.2, 0.3, 0.4]), uncertainty.TOO_FEW),
        (homes([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], weight=[9, 1, 1, 1, 1, 1]), uncertainty.TOO_FEW),
        (pd.concat([homes([0.2, 0.6])] * 50, ignore_index=True), uncertainty.TOO_FEW),
        (homes([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], household_stated=False), uncertainty.UNSTATED),
    ],
)
def test_no_interval_and_no_comparison_without_five_known_homes(rows, reason):
    found = uncertainty.rates(rows, ["ad_id"]).iloc[0]
    assert found.no_interval == reason and np.isnan(found.attention_rate_low)
    both = pd.concat([rows, rows.assign(ad_id="y")], ignore_index=True)
    assert uncertainty.differences(both, "ad_id").empty


def test_homes_that_all_agree_still_leave_doubt():
    assert uncertainty.rates(homes([1] * 6), ["ad_id"]).attention_rate_low.item() == approx(
        0.025 ** (1 / 6)
    )


def simulated(count, trials=2000):
    """Homes differ in their rate, their weight and how much they watch. The true rate is 0.6."""
    rng, size = np.random.default_rng(count), count * trials
    present_s = 15 * rng.integers(1, 5, size) * (1 + rng.poisson(1.5, size))
    rows = {"ad_id": np.repeat(range(trials), count), "household_id": np.tile(range(count), trials)}
    attentive_s = rng.binomial(present_s // 3, rng.beta(2.4, 1.6, size)) * 3
    return pd.DataFrame(
        rows
        | {
            "weight": rng.lognormal(0, 0.4, size),
            "present_s": present_s,
            "attentive_s": attentive_s,
        }
    )


@pytest.mark.parametrize("count", [10, 30, 100])
def test_intervals_cover_the_truth(count):
    found = uncertainty.rates(simulated(count), ["ad_id"]).dropna(subset="attention_rate_low")
    covered = (found.attention_rate_low <= 0.6) & (found.attention_rate_high >= 0.6)
    print(f"{count} homes: {covered.mean():.1%} of {len(found)}")
    assert len(found) > 1900 and 0.92 <= covered.mean() <= 0.98


def test_a_difference_is_paired_where_the_same_homes_saw_both():
    first = np.linspace(0.2, 0.9, 8)
    second = first - 0.1 + np.resize([0.02, -0.02], 8)
    rows = pd.concat([homes(first), homes(second, "y")], ignore_index=True)
    found = uncertainty.differences(rows, "ad_id").iloc[0]
    assert (found.a, found.shared_households, found.clear) == ("x", 8, True)
    assert (found.difference_low, found.difference_high) == approx(
        stats.ttest_rel(first, second).confidence_interval()
    )
    assert not uncertainty.differences(rows.assign(household_id=range(16)), "ad_id").clear.item()


def test_equal_ads_seldom_give_any_winner_however_many_are_compared():
    rows = simulated(20, trials=800)
    false_alarms = [
        uncertainty.differences(own, "ad_id").clear.any()
        for _, own in rows.groupby(rows.ad_id // 8)
    ]
    assert np.mean(false_alarms) <= 0.06
