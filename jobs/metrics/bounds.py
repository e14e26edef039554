"""Confidence bounds of a share, and of the difference of two, from each one's variance.

As in Korn and Graubard (1998), a share's bounds are quantiles of a beta distribution with the
share's own variance. That variance is too small whenever the panel happens to lack the rare home
that behaves otherwise, so each bound is taken as if one more home had been seen, at 0 for the
lower and at 1 for the upper. For equal homes that are all at 0 or 1, this is Clopper and Pearson's
exact interval.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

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


def of_share(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    below, above = (_margin_below(own, _tail(1)) for own in (estimate, estimate.mirrored()))
    return estimate.share - below, estimate.share + above


def of_differences(
    estimate: Estimate, a: np.ndarray, b: np.ndarray, covariance: np.ndarray, comparisons: int
) -> tuple[np.ndarray, np.ndarray]:
    """Bound the shares at positions `a` less those at `b`, allowing for so many comparisons.

    The two shares' margins are combined by Newcombe's (1998) square-and-add method.
    """
    tail, homes = _tail(comparisons), estimate.homes
    # A home not yet seen need not treat the two alike, however well the panel's homes agree. It
    # may differ by as much as the added home does, and by the whole scale if homes are all or none.
    polarity = estimate.variance * homes / (estimate.share * (1 - estimate.share)).clip(1e-12)
    spread = np.sqrt(estimate.variance + polarity.clip(ADDED_HOMES_IN_A_PAIR / 4, 1) / homes**2)
    correlation = covariance / (spread[a] * spread[b])
    # Against a far more precise share, a difference is as uncertain as the other share alone.
    imbalance = (homes[b] - homes[a]) / (homes[a] + homes[b])

    def margins(own: Estimate) -> tuple[np.ndarray, np.ndarray]:
        alone = _margin_below(own, tail)
        shared = _margin_below(own, tail, ADDED_HOMES_IN_A_PAIR)
        extra = alone - shared
        return shared[a] + extra[a] * imbalance.clip(0), shared[b] + extra[b] * (-imbalance).clip(0)

    def combined(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))

    (a_below, b_below), (a_above, b_above) = margins(estimate), margins(estimate.mirrored())
    difference = estimate.share[a] - estimate.share[b]
    low, high = difference - combined(a_below, b_above), difference + combined(a_above, b_below)
    return low.clip(-1, 1), high.clip(-1, 1)
