"""Pooled rates and their differences, with 95% intervals from a jackknife over households.

Viewers of one home are not independent, so the household is the unit throughout. Every function
takes rows with `household_id` and the amounts that it names. They have either a `weight`, or as
tallies do, each amount's weighted sum beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hpe.jobs.metrics import bounds
from hpe.schemas import tallies

Share = tuple[str, str]
"""The names of a numerator and its denominator."""
ATTENTION: Share = "attentive_s", "present_s"
WATCHED: Share = "starter_attentive_s", "starter_s"
TUNED_AWAY: Share = "tuned_away", "followed"

MIN_HOUSEHOLDS = 5
ROUNDING = 1e-9
UNSTATED = "the manifest does not say which household each recording is from"
TOO_FEW = "fewer than five effective households"
NOBODY = "nobody was present"
NOT_MEASURED = "no airing could be measured"


def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    return top / bottom.where(bottom > 0)


def weighted(rows: pd.DataFrame, amount: str) -> pd.Series:
    name = tallies.weighted(amount)
    return rows[name] if name in rows else rows[amount] * rows.weight


@dataclass(frozen=True)
class Jackknife:
    groups: pd.Index
    estimate: bounds.Estimate
    households: np.ndarray
    effective_households: np.ndarray
    no_interval: np.ndarray
    # The rest have an element for each home of each group.
    group: np.ndarray
    home: np.ndarray
    pull: np.ndarray
    """How far the group's rate moves without the home. Their squares add up to its variance."""

    def table(self, **columns: np.ndarray) -> pd.DataFrame:
        known = {"households": self.households, "effective_households": self.effective_households}
        return pd.DataFrame(
            known | {"no_interval": pd.array(self.no_interval, "str")} | columns, self.groups
        )

    def if_known(self, bound: np.ndarray) -> np.ndarray:
        return np.where(pd.isna(self.no_interval), bound.round(12), np.nan)


def _has_time(rows: pd.DataFrame, share: Share) -> np.ndarray:
    return (rows[share[1]].to_numpy() > 0) & (weighted(rows, share[1]).to_numpy() > 0)


def _numbered(columns: list[pd.Series]) -> tuple[np.ndarray, pd.Index]:
    """Return each row's group as a number, and the groups in order."""
    codes, levels = zip(*(column.factorize(sort=True) for column in columns), strict=True)
    names = [column.name for column in columns]
    if len(columns) == 1:
        return codes[0], levels[0].rename(names[0])
    shape = [max(1, len(level)) for level in levels]
    used, numbers = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
    places: Any = np.unravel_index(used, shape)
    return numbers, pd.MultiIndex(levels, places, names=names)


def jackknife(rows: pd.DataFrame, by: Sequence[str], share: Share) -> Jackknife:
    kept = _has_time(rows, share)
    of_row, groups = _numbered([rows[column][kept] for column in by])
    home_of_row, homes = rows.household_id[kept].factorize()
    cells, cell = np.unique(of_row * max(1, len(homes)) + home_of_row, return_inverse=True)
    group, home = np.divmod(cells, max(1, len(homes)))

    def of_homes(values: pd.Series) -> np.ndarray:
        return np.bincount(cell, values.to_numpy(float)[kept], len(cells))

    def of_groups(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, len(groups))

    def kish(sizes: np.ndarray) -> np.ndarray:
        return of_groups(sizes) ** 2 / of_groups(sizes**2)

    top, bottom = (of_homes(weighted(rows, amount)) for amount in share)
    count, rest = np.bincount(group, minlength=len(groups)), of_groups(bottom)[group] - bottom
    without = (of_groups(top)[group] - top) / np.where(rest > 0, rest, np.inf)
    pull = (without - (of_groups(without) / count)[group]) * np.sqrt(1 - 1 / count)[group]
    effective = kish(bottom / of_homes(rows[share[1]])).round(6)
    reason = np.full(len(groups), None)
    reason[effective < MIN_HOUSEHOLDS] = TOO_FEW
    if "household_stated" in rows:
        reason[of_groups(of_homes(~rows.household_stated)) > 0] = UNSTATED
    rate = (of_groups(top) / of_groups(bottom)).round(12)
    # A home that watched for longer weighs more too, so the homes count as fewer.
    estimate = bounds.Estimate(rate, of_groups(pull**2), kish(bottom))
    return Jackknife(groups, estimate, count, effective, reason, group, home, pull)


def rates(
    rows: pd.DataFrame, by: Sequence[str], share: Share = ATTENTION, name: str = "attention_rate"
) -> pd.DataFrame:
    """Return each group's weighted share, if it has one, as `name`, with its interval."""
    found = jackknife(rows, by, share)
    low, high = map(found.if_known, bounds.of_share(found.estimate))
    return found.table(**{name: found.estimate.share, f"{name}_low": low, f"{name}_high": high})


def both_rates(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Return `rates` with `starter_attention` beside the attention rate."""
    watched = rates(rows, by, WATCHED, "starter_attention")
    watched = watched.drop(columns=["effective_households", "no_interval"])
    table = rates(rows, by).join(watched.rename(columns={"households": "starter_households"}))
    return table.assign(starter_households=table.starter_households.fillna(0).astype(int))


def _verdict(difference: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "difference": difference.round(12),
        "difference_low": low.round(12),
        "difference_high": high.round(12),
        "clear": (low > ROUNDING) | (high < -ROUNDING),
    }


def paired(
    rows: pd.DataFrame, by: Sequence[str], first: Share, second: Share, comparisons: int = 1
) -> pd.DataFrame:
    """Return the first rate less the second, over the rows that have both, with its interval."""
    rows = rows[_has_time(rows, first) & _has_time(rows, second)]
    one, other = jackknife(rows, by, first), jackknife(rows, by, second)
    a = np.arange(len(one.groups))
    covariance = np.bincount(one.group, one.pull * other.pull, len(a))
    both = bounds.Estimate(*np.hstack([one.estimate, other.estimate]))
    ends = bounds.of_differences(both, a, a + len(a), covariance, comparisons)
    shares = one.estimate.share, other.estimate.share
    verdict = _verdict(shares[0] - shares[1], *map(one.if_known, ends))
    table = one.table(first_rate=shares[0], second_rate=shares[1], **verdict)
    return table.drop(columns="effective_households")


def differences(
    rows: pd.DataFrame, by: str, share: Share = ATTENTION, families: int = 1
) -> pd.DataFrame:
    """Compare every two groups that have an interval; `a` is the higher.

    A home that saw both moves both rates when it is left out, which pairs the comparison. The
    verdicts hold together for all the pairs, in as many such tables as `families` says. By Holm's
    method, the pairs that are not yet clear are tested again, allowing only for those.
    """
    found = jackknife(rows, [by], share)
    rate = found.estimate.share
    order = np.argsort(-rate, kind="stable")
    order = order[pd.isna(found.no_interval[order])]
    a, b = (order[places] for places in np.triu_indices(len(order), 1))
    pulls = np.zeros((len(rate), found.home.max(initial=0) + 1))
    saw = np.zeros(pulls.shape, np.float32)
    pulls[found.group, found.home], saw[found.group, found.home] = found.pull, 1
    covariance, ends = (pulls @ pulls.T)[a, b], np.zeros((2, len(a)))
    left, count = np.arange(len(a)), 0
    while len(left) not in (0, count):
        count = len(left)
        ends[:, left] = bounds.of_differences(
            found.estimate, a[left], b[left], covariance[left], families * count
        )
        left = left[ends[0, left] <= ROUNDING]
    pairs = {"a": found.groups[a], "b": found.groups[b]}
    shared = {"shared_households": (saw @ saw.T)[a, b].astype(int)}
    return pd.DataFrame(pairs | shared | _verdict(rate[a] - rate[b], *ends))


def summed(rows: pd.DataFrame, keys: list[str], amounts: Sequence[str]) -> pd.DataFrame:
    """Add rows up into a tally, which has each amount's weighted sum beside it."""
    products = {tallies.weighted(amount): weighted(rows, amount) for amount in amounts}
    grouped = rows.assign(**products).groupby(keys, as_index=False, observed=True, dropna=False)
    return grouped[[*amounts, *products]].sum()
