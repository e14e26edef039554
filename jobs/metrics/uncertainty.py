"""Pooled shares as they were measured, with 95% intervals from a jackknife over households.

Viewers of one home are not independent, so the household is the unit. As in Korn and Graubard
(1998), a share's bounds are quantiles of a beta distribution with the share's own variance. That
variance is too small whenever the panel happens to lack the rare home that behaves otherwise, so
each bound is taken as if one more home had been seen, at 0 for the lower and at 1 for the upper.
For equal homes that are all at 0 or 1, this is Clopper and Pearson's exact interval.

Rows have `household_id`, `household_stated`, and either a `weight` or each amount's weighted sum.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from hpe.jobs.metrics.database import Relation, frame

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
CONFIDENCE = 0.95
ADDED_HOMES_IN_A_PAIR = 0.6
"""For each of two equally precise shares, since both panels seldom err together. Raising it widens
differences. At 0.5 their coverage falls to 93% for ten homes."""


class Estimate(NamedTuple):
    share: np.ndarray
    variance: np.ndarray
    homes: np.ndarray
    """Kish's effective number, from each home's weighted time."""

    def mirrored(self) -> "Estimate":
        return self._replace(share=1 - self.share)


def _tail(comparisons: int) -> float:
    return (1 - CONFIDENCE) / 2 / max(1, comparisons)  # Bonferroni


def _margin_below(estimate: Estimate, tail: float, added_homes: float = 1) -> np.ndarray:
    share, homes = estimate.share.clip(0, 1), estimate.homes
    total = homes + added_homes
    mean = share * homes / total
    squares = estimate.variance * homes * (homes - 1) + added_homes * share * mean
    variance = np.maximum(squares / total / (total + 1), 1e-18)
    size = np.maximum(mean * (1 - mean) / variance - 1, 1)
    bound = np.nan_to_num(betaincinv(mean * size, (1 - mean) * size, tail))  # NaN at a share of 0
    return np.maximum(share - bound, 0)


def bounds_of_share(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    below, above = (_margin_below(side, _tail(1)) for side in (estimate, estimate.mirrored()))
    return estimate.share - below, estimate.share + above


def bounds_of_difference(
    first: Estimate, second: Estimate, covariance: np.ndarray, comparisons: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The two shares' margins are combined by Newcombe's (1998) square-and-add method."""
    tail = _tail(comparisons)

    def spread(estimate: Estimate) -> np.ndarray:
        # A home not yet seen need not treat the two alike, however well the panel's homes agree.
        # It may differ as the added home does, and by the whole scale if homes are all or none.
        polarity = (
            estimate.variance * estimate.homes / (estimate.share * (1 - estimate.share)).clip(1e-12)
        )
        return np.sqrt(
            estimate.variance + polarity.clip(ADDED_HOMES_IN_A_PAIR / 4, 1) / estimate.homes**2
        )

    def margin(estimate: Estimate, other: Estimate) -> np.ndarray:
        # Against a far more precise share, a difference is as uncertain as this share alone.
        alone, shared = (
            _margin_below(estimate, tail, added) for added in (1, ADDED_HOMES_IN_A_PAIR)
        )
        imbalance = (other.homes - estimate.homes) / (estimate.homes + other.homes)
        return shared + (alone - shared) * imbalance.clip(0)

    def combined(falls: Estimate, rises: Estimate) -> np.ndarray:
        one, other = margin(falls, rises), margin(rises.mirrored(), falls)
        correlation = covariance / (spread(first) * spread(second))
        return np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))

    difference = first.share - second.share
    low, high = difference - combined(first, second), difference + combined(second, first)
    return low.clip(-1, 1), high.clip(-1, 1)


def ratio(top: pd.Series, bottom: pd.Series) -> pd.Series:
    return top / bottom.where(bottom > 0)


def _jackknife(rows: Relation, by: Sequence[str], *shares: Share) -> pd.DataFrame:
    """Return each group's shares, numbered from 0, over the rows that have time in all of them."""

    def weighted(amount: str) -> str:
        return (
            f"weighted_{amount}" if f"weighted_{amount}" in rows.columns else f"weight * {amount}"
        )

    def each(text: str, between: str = ", ") -> str:
        return between.join(
            text.format(n=n, top=weighted(top), bottom=weighted(bottom), time=bottom)
            for n, (top, bottom) in enumerate(shares)
        )

    keys = ", ".join(f'"{name}"' for name in by)
    query = f"""
        WITH of_homes AS MATERIALIZED (
            SELECT {keys}, household_id, bool_and(household_stated) AS stated,
                sum({weighted(shares[0][1])}) / sum({shares[0][1]}) AS mean_weight,
                {each("sum({top}) AS top{n}, sum({bottom}) AS bottom{n}")}
            FROM measured WHERE {each("{time} > 0 AND {bottom} > 0", " AND ")} GROUP BY ALL
        ), of_groups AS (
            SELECT {keys}, {each("sum(top{n}) AS tops{n}, sum(bottom{n}) AS bottoms{n}")}
            FROM of_homes GROUP BY ALL
        ), without_each_home AS (
            SELECT *,
                {each("(tops{n} - top{n}) / greatest(bottoms{n} - bottom{n}, 1e-12) AS rest{n}")}
            FROM of_homes JOIN of_groups USING ({keys})
        )
        SELECT {keys}, count(*) AS households, bool_and(stated) AS stated,
            round(sum(mean_weight) ** 2 / sum(mean_weight ** 2), 6) AS effective_households,
            {each("round(sum(top{n}) / sum(bottom{n}), 12) AS share{n}")},
            {each("(count(*) - 1) * var_pop(rest{n}) AS variance{n}")},
            {each("sum(bottom{n}) ** 2 / sum(bottom{n} ** 2) AS homes{n}")},
            (count(*) - 1) * covar_pop(rest0, rest{len(shares) - 1}) AS covariance
        FROM without_each_home GROUP BY {keys} ORDER BY {keys}
    """
    found = frame(cast(Relation, rows.query("measured", query))).set_index(list(by))
    reason = pd.Series(TOO_FEW, found.index, "str").where(
        found.effective_households < MIN_HOUSEHOLDS
    )
    return found.assign(no_interval=reason.where(found.stated, UNSTATED))


def _estimate(found: pd.DataFrame, number: int = 0) -> Estimate:
    return Estimate(*(found[f"{name}{number}"].to_numpy(float) for name in Estimate._fields))


def _if_known(found: pd.DataFrame, ends: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return np.where(found.no_interval.isna(), np.round(ends, 12), np.nan)


def rates(
    rows: Relation, by: Sequence[str], share: Share = ATTENTION, name: str = "attention_rate"
) -> pd.DataFrame:
    """Return each group's weighted share, if it has one, as `name`, with its interval."""
    found = _jackknife(rows, by, share)
    low, high = _if_known(found, bounds_of_share(_estimate(found)))
    table = found[["households", "effective_households", "no_interval"]]
    return table.assign(**{name: found.share0, f"{name}_low": low, f"{name}_high": high})


def both_rates(
    rows: Relation, by: Sequence[str], how: Literal["left", "outer"] = "left"
) -> pd.DataFrame:
    """Return `rates` with `starter_attention` beside the attention rate."""
    watched = rates(rows, by, WATCHED, "starter_attention")
    watched = watched.drop(columns=["effective_households", "no_interval"])
    table = rates(rows, by).join(
        watched.rename(columns={"households": "starter_households"}), how=how
    )
    return table.assign(starter_households=table.starter_households.fillna(0).astype(int))


def paired(
    rows: Relation, by: Sequence[str], first: Share, second: Share, comparisons: int = 1
) -> pd.DataFrame:
    """Return the first rate less the second, over the rows that have both, with its interval."""
    found = _jackknife(rows, by, first, second)
    both, covariance = (_estimate(found), _estimate(found, 1)), found.covariance.to_numpy(float)
    low, high = _if_known(found, bounds_of_difference(*both, covariance, comparisons))
    return found[["households", "no_interval"]].assign(
        first_rate=found.share0,
        second_rate=found.share1,
        difference=(found.share0 - found.share1).round(12),
        difference_low=low,
        difference_high=high,
        clear=(low > ROUNDING) | (high < -ROUNDING),
    )
