import itertools

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from hpe.jobs.metrics import uncertainty


def homes(rates, ad_id="x", weight=1.0, **more):
    rows = {"ad_id": ad_id, "household_id": range(len(rates)), "weight": weight, "present_s": 10.0}
    rows["household_stated"] = True
    return pd.DataFrame(rows | {"attentive_s": 10 * np.array(rates)} | more)


def interval(rows):
    return tuple(
        uncertainty.rates(duckdb.from_df(rows), ["ad_id"]).iloc[0].filter(regex="_(low|high)")
    )


@pytest.mark.parametrize(("watching", "count"), [(0, 5), (3, 10), (8, 8), (41, 50)])
def test_homes_that_watch_all_or_nothing_give_the_exact_binomial_interval(watching, count):
    expected = stats.binomtest(watching, count).proportion_ci(method="exact")
    assert interval(homes([1] * watching + [0] * (count - watching))) == approx(expected)


def test_many_homes_give_nearly_students_interval():
    rates = np.random.default_rng(0).beta(3, 2, 1000)
    expected = stats.t.interval(0.95, 999, np.mean(rates), stats.sem(rates))
    assert interval(homes(rates)) == approx(expected, abs=0.001)


@given(st.lists(st.sampled_from([0, 0.1, 0.5, 0.98, 1]), min_size=5, max_size=30))
def test_a_glance_in_one_home_hardly_moves_the_interval(rates):
    (low, high) = interval(homes(rates))
    glanced = interval(homes([abs(rates[0] - 0.02), *rates[1:]]))
    assert 0 <= low <= np.mean(rates) + 1e-9 <= high + 2e-9 and high <= 1
    assert glanced == approx((low, high), abs=0.015)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (homes([0.1, 0.2, 0.3, 0.4]), uncertainty.TOO_FEW),
        (homes([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], weight=[9, 1, 1, 1, 1, 1]), uncertainty.TOO_FEW),
        (pd.concat([homes([0.2, 0.6])] * 50, ignore_index=True), uncertainty.TOO_FEW),
        (homes([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], household_stated=False), uncertainty.UNSTATED),
    ],
)
def test_no_interval_without_five_known_homes(rows, reason):
    found = uncertainty.rates(duckdb.from_df(rows), ["ad_id"]).iloc[0]
    assert found.no_interval == reason and np.isnan(found.attention_rate_low)


def test_five_homes_that_all_agree_leave_doubt_about_a_difference():
    rows = duckdb.from_df(homes([1] * 5, none=0.0))
    found = uncertainty.paired(rows, ["ad_id"], uncertainty.ATTENTION, ("none", "present_s")).iloc[
        0
    ]
    assert found.clear and 0.2 < found.difference_low < 0.5 and found.difference_high == 1


def draw(rng, rate, shape, size):
    """Homes' own rates. The lower the shape, the more of them are near 0 or 1."""
    return (
        rng.beta(rate * shape, (1 - rate) * shape, size)
        if shape
        else 1.0 * (rng.random(size) < rate)
    )


def panels(rng, count, rate, shape, is_even=False, trials=1000):
    """Each trial is an ad. Five homes get no weights, which would leave them no interval."""
    size = count * trials
    present_s = 15.0 * (1 if is_even else rng.integers(1, 4, size) * (1 + rng.poisson(1, size)))
    rows = {"ad_id": np.repeat(range(trials), count), "household_id": np.tile(range(count), trials)}
    rows |= {"weight": 1.0 if is_even or count == 5 else rng.lognormal(0, 0.5, size)}
    rows |= {"present_s": present_s, "attentive_s": present_s * draw(rng, rate, shape, size)}
    return pd.DataFrame(rows).assign(household_stated=True)


def covered(low, high, truth):
    return np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)])


def of_a_rate(rng, rows, rate, shape):
    found = uncertainty.rates(duckdb.from_df(rows), ["ad_id"])
    return covered(found.attention_rate_low, found.attention_rate_high, rate)


def in_the_same_homes(rng, rows, rate, shape):
    """A share of the homes treat the second ad just as they do the first."""
    other, alike = rng.choice([0.05, 0.5, 0.95]), rng.choice([0, 0.7, 0.9])
    second = rows.present_s * draw(rng, other, shape, len(rows))
    rows = rows.assign(second=second.mask(rng.random(len(rows)) < alike, rows.attentive_s))
    found = uncertainty.paired(
        duckdb.from_df(rows), ["ad_id"], uncertainty.ATTENTION, ("second", "present_s")
    )
    return covered(found.difference_low, found.difference_high, (1 - alike) * (rate - other))


@pytest.mark.parametrize("count", [5, 10, 30, 100])
@pytest.mark.parametrize("coverage", [of_a_rate, in_the_same_homes])
def test_intervals_cover_the_truth(coverage, count):
    rng = np.random.default_rng(count)
    kinds = [(0, True), (0, False), (1, False), (10, False)]
    found = [
        coverage(rng, panels(rng, count, rate, shape, is_even), rate, shape)
        for rate, (shape, is_even) in itertools.product([0.05, 0.5, 0.9, 0.95], kinds)
    ]
    print(f"{coverage.__name__}, {count} homes: lowest {min(found):.1%}, mean {np.mean(found):.1%}")
    assert min(found) >= 0.93
