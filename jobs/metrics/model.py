"""The one model behind every claim: what an ad earns, apart from where it ran and who saw it.

An airing's outcome, such as the share watched, is the sum of an effect for its ad and one for each
of `FACTORS`, fitted by weighted least squares. A slight ridge penalty makes the fit unique. Where
only that penalty separates two effects, the data cannot tell them apart, and a result says so.

Every estimate is linear in the outcomes, so its error is a sum over four independent sources:

- each home's residuals, which is the usual variance clustered by home;
- plain noise, which stands in for that where it is larger, as when a result rests on few homes;
- the luck that all who see one spot share;
- the part of the slots' effects that the data leave open.

The last three each have up to `_SKETCH` columns, into which rows, spots or levels are folded with
random signs. That keeps their sums of squares, and makes the cost linear in the number of ads.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

from hpe.jobs.metrics.uncertainty import CONFIDENCE, MIN_HOUSEHOLDS, ROUNDING

PLACEMENT = "channel", "programme", "daypart", "slot"
FACTORS = "household_id", *PLACEMENT, "viewing", "own_viewing"
"""`viewing` is a home's count of the ad. `own_viewing` lets the selected ads wear out otherwise."""
PENALTY = 0.25
"""In airings: each effect is as if it had also been seen this often at zero."""
MAX_LEVELS = 1500
"""Rarer channels and programmes than the first so many count as average ones."""
USUAL_EFFECT, USUAL_LUCK, PRIOR_COUNT = 0.2, 0.03, 4
"""The spread of a factor's effects and of spots' luck, as if seen so many times before."""
MAX_UNRESOLVED = 0.25
"""Of a difference, in squares of one effect. Two ads that never share a programme have 2."""
ADDED_HOME = 0.4
"""A home that was not measured may differ by this much, however well the others agree."""
_SKETCH, _TRIALS, _CHUNK = 512, 16, 1000


def indicators(codes: np.ndarray, count: int, values: np.ndarray | float = 1.0) -> sparse.csr_array:
    """Return a row for each code, with its value in that column. A code of -1 has none."""
    rows = np.flatnonzero(codes >= 0)
    entries = (
        np.broadcast_to(values, len(codes))[rows],
        (rows.astype(np.int32), codes[rows].astype(np.int32)),
    )
    return sparse.csr_array(entries, (len(codes), count))


def _sketch(codes: np.ndarray, seed: int) -> sparse.csr_array:
    count = codes.max(initial=0) + 1
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], count)
    return indicators(np.where(codes < 0, -1, codes % _SKETCH), min(count, _SKETCH), signs[codes])


def _means(codes: np.ndarray, count: int, weight: np.ndarray) -> sparse.csr_array:
    """Return the matrix that takes each group's weighted mean."""
    totals = np.bincount(codes + 1, weight, count + 1)
    return indicators(codes, count, weight / totals[codes + 1].clip(1e-300)).T.tocsr()


def _has_enough_homes(rows: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """As for a measured share, it takes five named homes that are effective by their weights."""
    homes = rows.groupby([groups, "household_id"], observed=True)[
        ["weight", "household_stated"]
    ].mean()
    sums = homes.assign(squares=homes.weight**2, homes=1).groupby(level=0).sum()
    effective = (sums.weight**2 / sums.squares).round(6)
    return ((effective >= MIN_HOUSEHOLDS) & (sums.household_stated == sums.homes)).to_numpy(bool)


class LengthEffects(NamedTuple):
    """What each length does to the share watched, which only an ad's own seconds can show."""

    lengths_s: np.ndarray
    effects: np.ndarray
    errors: np.ndarray
    """A column for each home."""


class Model:
    def __init__(self, rows: pd.DataFrame) -> None:
        """Each row has a `unit` (its ad), a `spot`, `FACTORS`, `selected` and `share_weight`."""
        self.rows, weight = rows, rows.share_weight.to_numpy(float)
        self.weight = weight / (weight[weight > 0].mean() if weight.any() else 1)
        self.codes = {name: self._numbered(name) for name in ("unit", *FACTORS)}
        counts = {name: codes.max(initial=0) + 1 for name, codes in self.codes.items()}
        self.homes = pd.Index(rows.household_id.factorize()[1])
        self.ads = indicators(self.codes["unit"], counts["unit"])
        self.ad_means = _means(self.codes["unit"], counts["unit"], self.weight)
        self.design = sparse.hstack([indicators(self.codes[n], counts[n]) for n in FACTORS], "csr")
        self.factor = np.repeat(FACTORS, [counts[name] for name in FACTORS])
        # The ads are many, so they are taken out by their means (Frisch and Waugh 1933).
        self.ad_mix = self.ad_means @ self.design
        self._weighted = (self.design.T * self.weight).tocsr()
        self._by_ad = self._weighted @ self.ads
        normal = (self._weighted @ self.design - self._by_ad @ self.ad_mix).toarray()
        normal[np.diag_indices_from(normal)] += PENALTY
        self.inverse = linalg.inv(normal, overwrite_a=True, check_finite=False)
        shared = rows.spot.where(rows.spot.duplicated(keep=False))
        self.spots = shared.factorize()[0]

    def _numbered(self, name: str) -> np.ndarray:
        values = self.rows[name]
        if name in PLACEMENT and values.nunique() > MAX_LEVELS:
            values = values.where(values.isin(values.value_counts().index[:MAX_LEVELS]))
        return values.factorize()[0]

    def scores(self, outcomes: np.ndarray | sparse.csr_array) -> np.ndarray:
        found = self._weighted @ outcomes - self._by_ad @ (self.ad_means @ outcomes)
        return found.toarray() if sparse.issparse(found) else found

    def solve(self, outcome: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the factors' effects, the ads', and the residuals."""
        effects = self.inverse @ self.scores(outcome)
        of_ads = self.ad_means @ outcome - self.ad_mix @ effects
        return effects, of_ads, outcome - self.design @ effects - self.ads @ of_ads

    def moments(self, residuals: np.ndarray) -> np.ndarray:
        """Return how much residuals agree within spots, and their sum of squares."""
        weighted = self.weight * residuals
        total, squares, size = (
            np.bincount(self.spots + 1, amount)[1:]
            for amount in (weighted, weighted**2, self.weight)
        )
        return np.array([((total**2 - squares) / size.clip(1e-12)).sum(), weighted @ residuals])

    @cached_property
    def expected_moments(self) -> tuple[np.ndarray, float]:
        """The `moments` that a unit of luck and of noise leave, and the spots' degrees of freedom.

        This is Henderson's (1953) third method, with its traces found by trial.
        """
        rng, count = np.random.default_rng(0), self.spots.max(initial=-1) + 1
        left, whole = np.zeros((2, 2)), 1e-12
        for _ in range(_TRIALS):
            luck = np.append(rng.choice([-1.0, 1.0], count), 0)[self.spots]
            trials = luck, rng.choice([-1.0, 1.0], len(luck))
            left += np.transpose([self.moments(self.solve(trial)[2]) for trial in trials])
            whole += self.moments(luck)[0]
        return left / _TRIALS, max(count * left[0, 0] / whole, 0)


class Fit:
    def __init__(
        self, model: Model, outcome: np.ndarray, lengths: LengthEffects | None = None
    ) -> None:
        self.model, self.outcome, self.lengths = model, outcome, lengths
        self.effects, self.of_ads, residuals = model.solve(outcome)
        (expected, self.spot_df), found = model.expected_moments, model.moments(residuals)
        luck = np.linalg.lstsq(expected, found)[0][0] if self.spot_df > 1 else 0
        noise = max(found[1] - max(luck, 0) * expected[1, 0], 0) / max(expected[1, 1], 1e-9)
        luck = (self.spot_df * max(luck, 0) + PRIOR_COUNT * USUAL_LUCK**2) / (
            self.spot_df + PRIOR_COUNT
        )
        homes, is_home = model.codes["household_id"], model.factor == "household_id"
        self.chance = sparse.hstack(
            [
                np.sqrt(noise) * _sketch(np.arange(len(outcome)), 1),
                np.sqrt(luck) * _sketch(model.spots, 2),
            ],
            "csr",
        )
        self.row_errors = sparse.hstack(
            [indicators(homes, is_home.sum(), residuals), self.chance], "csr"
        )
        scores = model.scores(self.row_errors)
        scores[np.diag_indices(is_home.sum())] -= PENALTY * self.effects[is_home]
        self.errors = model.inverse @ scores
        """How far each source of error (across) moves each effect (down)."""
        ends = np.cumsum([is_home.sum(), min(len(outcome), _SKETCH) or 1])
        self.sources = np.s_[: ends[0]], np.s_[ends[0] : ends[1]], np.s_[ends[1] :]
        levels = _sketch(np.where(is_home, -1, np.arange(len(is_home)) - is_home.sum()), 3)
        self.unresolved = PENALTY * model.inverse @ levels
        self.open_errors = PENALTY * model.inverse @ (levels * self._spreads()[:, None])

    def _spreads(self) -> np.ndarray:
        """Return, for each level, how widely its factor's effects differ, beyond their noise."""
        model, noise = self.model, (self.errors[:, self.sources[1]] ** 2).sum(axis=1)
        parts = {
            "squares": self.effects**2 - noise,
            "known": 1 - PENALTY * model.inverse.diagonal(),
        }
        sums = pd.DataFrame(parts).groupby(model.factor).transform("sum").clip(0)
        return np.sqrt(
            (sums.squares + PRIOR_COUNT * USUAL_EFFECT**2) / (sums.known + PRIOR_COUNT)
        ).to_numpy()

    def levels(
        self,
        groups: pd.Series,
        without: Collection[str],
        *,
        measure: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
    ) -> "Levels":
        """Return each group's mean outcome, had it the selected airings' mix of these factors.

        `without` may also name the `unit` and the `length`. `measure` is another outcome, its
        weights, and by how much it moves with the fitted one.
        """
        model = self.model
        outcome, weight, scale = measure or (self.outcome, model.weight, np.ones(len(groups)))
        codes, names = groups.where(weight > 0).factorize(sort=True)
        means = _means(codes, len(names), weight)
        usual = _means(model.rows.selected.to_numpy(int) - 1, 1, model.weight)
        scaled, is_removed = means * scale, np.isin(model.factor, list(without)) * 1.0
        both = sparse.vstack([scaled, usual], "csr")
        mix, owed = (both @ model.design) * is_removed, model.design @ (self.effects * is_removed)
        moved = sparse.csr_array((both.shape[0], self.errors.shape[1]))
        if "unit" in without:
            of_ads = both @ model.ads
            mix, owed = mix - of_ads @ model.ad_mix, owed + model.ads @ self.of_ads
            moved = of_ads @ (model.ad_means @ self.row_errors)
        elif "length" in without and self.lengths:
            lengths_s, effects, errors = self.lengths
            of_length = indicators(
                pd.Index(lengths_s).get_indexer(model.rows.length_s), len(lengths_s)
            )
            padded = np.pad(errors, [(0, 0), (0, moved.shape[1] - errors.shape[1])])
            owed, moved = owed + of_length @ effects, (both @ of_length) @ sparse.csr_array(padded)
        owed = owed - usual @ owed
        adjusted = outcome - scale * owed
        value, homes = means @ adjusted, model.codes["household_id"]

        def by_home(values: np.ndarray) -> sparse.csr_array:
            return indicators(homes, self.sources[0].stop, values)

        # The last row is the usual mix, which each group adds back.
        direct = sparse.block_array(
            [
                [means @ by_home(adjusted - np.append(value, 0)[codes]), scaled @ self.chance],
                [-usual @ by_home(owed), None],
            ]
        ).tocsr()
        shares = means @ by_home(np.ones(len(codes)))
        count = 1 / (shares * shares).sum(axis=1)
        known = _has_enough_homes(model.rows[codes >= 0], codes[codes >= 0])
        return Levels(
            self,
            pd.Index(names),
            value,
            known,
            count,
            shares,
            direct - moved,
            mix.tocsr(),
            scaled.sum(axis=1),
        )


@dataclass(frozen=True)
class Levels:
    """Some groups' adjusted means, and what moves them."""

    fit: Fit
    names: pd.Index
    value: np.ndarray
    known: np.ndarray
    """Whether a group has enough homes for an interval."""
    homes: np.ndarray
    shares: sparse.csr_array
    """Of each group, from each home."""
    direct: sparse.csr_array
    mix: sparse.csr_array
    scale: np.ndarray

    def _errors(self, weights: sparse.csr_array) -> np.ndarray:
        """Return the variance from each of the four sources, and what is unresolved."""
        fit, whole = self.fit, sparse.hstack([weights, -(weights @ self.scale)[:, None]], "csr")
        mix = whole @ self.mix
        errors = (whole @ self.direct).toarray() - mix @ fit.errors
        home, noise, luck = ((errors[:, source] ** 2).sum(axis=1) for source in fit.sources)
        rest = (((mix @ matrix) ** 2).sum(axis=1) for matrix in (fit.open_errors, fit.unresolved))
        return np.array([home, noise, luck, *rest])

    def contrast(
        self,
        weights: sparse.csr_array,
        comparisons: int = 1,
        unsteadiness: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Return each row's weighted sum of the groups, with intervals that hold together.

        `unsteadiness` is the relative variance of each group's weight, if that is measured too.
        """
        chunks = (weights[n : n + _CHUNK] for n in range(0, weights.shape[0], _CHUNK))
        home, noise, luck, still_open, unresolved = np.hstack(
            [np.empty((5, 0)), *map(self._errors, chunks)]
        )
        squares = weights * weights
        home_df = squares.sum(axis=1) / (squares @ (1 / (self.homes - 1).clip(1))).clip(1e-300)
        home = (
            np.maximum(home * (1 + 1 / home_df.clip(1)), noise)
            + squares @ (ADDED_HOME / self.homes) ** 2
        )
        variance = home + luck + still_open
        variance += 0 if unsteadiness is None else squares @ (self.value**2 * unsteadiness)
        # Satterthwaite's (1946) degrees of freedom, and Bonferroni's correction.
        df = variance**2 / (
            home**2 / home_df.clip(1) + luck**2 / (self.fit.spot_df + PRIOR_COUNT) + 1e-300
        )
        margin = -special.stdtrit(df.clip(1), (1 - CONFIDENCE) / 2 / max(comparisons, 1)) * np.sqrt(
            variance
        )
        separable, value = unresolved < MAX_UNRESOLVED, weights @ self.value
        value = np.where(separable, value, np.nan)  # the penalty alone would have chosen it
        margin[squares @ ~self.known > 0] = np.nan
        ends = {
            "difference": value,
            "difference_low": value - margin,
            "difference_high": value + margin,
        }
        return (
            pd.DataFrame(ends)
            .round(12)
            .assign(clear=np.abs(value) > margin + ROUNDING, separable=separable)
        )

    def each(self, comparisons: int = 1) -> pd.DataFrame:
        """Return each group's own mean, as `difference`."""
        return self.contrast(sparse.eye_array(len(self.names), format="csr"), comparisons).set_axis(
            self.names
        )

    def between(self, first: np.ndarray, second: np.ndarray, comparisons: int) -> pd.DataFrame:
        """Return the groups at the places `first` less those at `second`."""
        count = len(self.names)
        return self.contrast(indicators(first, count) - indicators(second, count), comparisons)


def length_effects(seconds: pd.DataFrame, homes: pd.Index) -> LengthEffects:
    """Step from each length to the next by how the longer ads' own audience changes meanwhile.

    So two lengths are compared on the seconds that both have. `seconds` has `watched` and `time`
    by `length_s`, `household_id` and `second`.
    """
    seconds = seconds.assign(home=homes.get_indexer(pd.Index(seconds.household_id))).query(
        "home >= 0"
    )
    lengths_s = np.unique(seconds.length_s.to_numpy(float))
    steps, errors = np.zeros(len(lengths_s)), np.zeros((len(lengths_s), max(len(homes), 1)))
    for number in range(1, len(lengths_s)):
        longer = seconds[seconds.length_s >= lengths_s[number]]
        for sign, until_s in (1, lengths_s[number]), (-1, lengths_s[number - 1]):
            rows = longer[longer.second < max(until_s, 1)]
            watched, time = (
                np.bincount(rows.home, rows[n], len(homes)) for n in ("watched", "time")
            )
            share = watched.sum() / max(time.sum(), 1e-12)
            steps[number] += sign * share
            errors[number] += sign * (watched - share * time) / max(time.sum(), 1e-12)
    return LengthEffects(lengths_s, steps.cumsum(), errors.cumsum(axis=0))
