"""Pooled rates with 95% intervals, by a jackknife over households and Student's t.

Viewers of one home are not independent, so the household is the unit throughout. Every function
takes rows with `household_id` and the amounts that it names. They have either a `weight`, or as
tallies do, each amount's weighted sum beside it.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hpe.schemas import tallies

CONFIDENCE = 0.95
MIN_HOUSEHOLDS = 5
UNSTATED = "the manifest does not say which household each recording is from"
TOO_FEW = "fewer than five effective households"
NOBODY = "nobody was present"


def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    return top / bottom.where(bottom > 0)


def weighted(rows: pd.DataFrame, amount: str) -> pd.Series:
    name = tallies.weighted(amount)
    return rows[name] if name in rows else rows[amount] * rows.weight


def _half_width(variance: np.ndarray, households: np.ndarray, comparisons: int = 1) -> np.ndarray:
    level = 1 - (1 - CONFIDENCE) / 2 / comparisons  # Bonferroni
    return stdtrit(np.maximum(households - 1, 1), level) * np.sqrt(np.maximum(variance, 0))


def _homes(rows: pd.DataFrame, by: list[str], top: str, bottom: str) -> pd.DataFrame:
    """Sum by group and household. `pull` is how far the group's rate moves without the home."""
    rows = rows[(rows[bottom] > 0) & (weighted(rows, bottom) > 0)]
    keys = [*by, "household_id"]
    sums = rows[keys].assign(
        top=weighted(rows, top),
        bottom=weighted(rows, bottom),
        unweighted=rows[bottom],
        unstated=~rows.household_stated if "household_stated" in rows else False,
    )
    homes = sums.groupby(keys, observed=True).sum()
    groups = homes.groupby(level=by, observed=True)
    without = ratio(
        groups.top.transform("sum") - homes.top, groups.bottom.transform("sum") - homes.bottom
    )
    count = groups.top.transform("size")
    centred = without - without.groupby(level=by, observed=True).transform("mean")
    return homes.assign(pull=centred.fillna(0) * np.sqrt((count - 1) / count))


def _groups(homes: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    weight = homes.bottom / homes.unweighted
    extra = {
        "weight": weight,
        "weight2": weight**2,
        "bottom2": homes.bottom**2,
        "variance": homes.pull**2,
    }
    sums = homes.assign(households=1, **extra).groupby(level=by, observed=True).sum()
    effective = (sums.weight**2 / sums.weight2).round(6)  # Kish
    reason = pd.Series(None, sums.index, "str").mask(effective < MIN_HOUSEHOLDS, TOO_FEW)
    return pd.DataFrame(
        {
            "households": sums.households,
            "effective_households": effective,
            "rate": sums.top / sums.bottom,
            "variance": sums.variance,
            # A home that watched for longer weighs more too, which leaves fewer degrees of freedom.
            "freedom": sums.bottom**2 / sums.bottom2,
            "no_interval": reason.mask(sums.unstated > 0, UNSTATED),
        }
    )


def rates(
    rows: pd.DataFrame, by: Sequence[str], top: str = "attentive_s", bottom: str = "present_s"
) -> pd.DataFrame:
    """Return each group's weighted share `top / bottom`, if it has one, and its interval."""
    groups = _groups(_homes(rows, list(by), top, bottom), list(by))
    rate = groups.rate.round(12)
    half = _half_width(groups.variance.to_numpy(), groups.freedom.to_numpy())
    # Homes that all sit at 0 or at 1 show no spread, yet the next home may differ: Clopper-Pearson.
    unanimous = 1 - ((1 - CONFIDENCE) / 2) ** (1 / groups.effective_households)
    half = np.where(rate.isin([0, 1]), unanimous, half)
    known = groups.no_interval.isna()
    return groups[["households", "effective_households", "no_interval"]].assign(
        attention_rate=rate,
        attention_rate_low=(rate - half).clip(0, 1).round(12).where(known),
        attention_rate_high=(rate + half).clip(0, 1).round(12).where(known),
    )


def paired(
    rows: pd.DataFrame, by: Sequence[str], first: tuple[str, str], second: tuple[str, str]
) -> pd.DataFrame:
    """Return the first rate less the second, over the rows that have both, with its interval."""
    rows, by = rows[(rows[first[1]] > 0) & (rows[second[1]] > 0)], list(by)
    homes = _homes(rows, by, *first), _homes(rows, by, *second)
    one = _groups(homes[0].assign(pull=homes[0].pull - homes[1].pull), by)
    other = _groups(homes[1], by)
    difference = one.rate - other.rate
    half = _half_width(one.variance.to_numpy(), one.freedom.clip(upper=other.freedom).to_numpy())
    return one[["households", "no_interval"]].assign(
        first_rate=one.rate,
        second_rate=other.rate,
        difference=difference.round(12),
        difference_low=(difference - half).clip(-1, 1).round(12).where(one.no_interval.isna()),
        difference_high=(difference + half).clip(-1, 1).round(12).where(one.no_interval.isna()),
    )


def differences(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """Compare the attention rates of every two groups that have an interval; `a` is the higher.

    A home that saw both moves both rates when it is left out, which pairs the comparison. The
    intervals hold together, for all the pairs at once.
    """
    homes = _homes(rows, [by], "attentive_s", "present_s")
    groups = _groups(homes, [by])
    groups = groups[groups.no_interval.isna()].sort_values("rate", ascending=False, kind="stable")
    pulls = homes.pull.unstack().reindex(groups.index).to_numpy(float)
    saw, pulls = np.isfinite(pulls).astype(np.float32), np.nan_to_num(pulls)
    a, b = np.triu_indices(len(groups), 1)
    rate, variance, freedom = groups[["rate", "variance", "freedom"]].to_numpy(float).T
    spread = variance[a] + variance[b] - 2 * (pulls @ pulls.T)[a, b]
    half = _half_width(spread, np.minimum(freedom[a], freedom[b]), max(1, len(a)))
    difference = (rate[a] - rate[b]).round(12)
    return pd.DataFrame(
        {
            "a": groups.index[a],
            "b": groups.index[b],
            "shared_households": (saw @ saw.T)[a, b].astype(int),
            "difference": difference,
            "difference_low": np.maximum(difference - half, -1),
            "difference_high": np.minimum(difference + half, 1),
            "clear": difference - half > 1e-9,
        }
    )
