"""Weight homes to a population's shares, by iterative proportional fitting.

A panel has a row for each home: its `weight` in the manifest, and a column for each target.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from hpe.schemas.errors import InputError
from hpe.schemas.index import Shares, Targets
from hpe.schemas.rows import Description

ROUNDS, TOLERANCE = 300, 0.002


def _key(text: str) -> str:
    return " ".join(text.casefold().replace("_", " ").split())


def panel_of(recordings: Iterable[Description], shares: Shares) -> pd.DataFrame:
    """A home's last recording speaks for it. Values are spelt as the targets spell them."""
    columns = {_key(column): column for column in shares}
    spelt = {(column, _key(value)): value for column in shares for value in shares[column]}
    homes: dict[str, dict[str, object]] = {}
    for described in sorted(recordings, key=lambda one: one.start_s or 0):
        home = homes.setdefault(described.household_id, {})
        home["weight"] = described.weight
        for heading, value in described.segments.items():
            if column := columns.get(_key(heading)):
                home[column] = spelt.get((column, _key(value)), value)
    panel = pd.DataFrame(list(homes.values()), list(homes), ["weight", *shares])
    return panel[panel.weight > 0].astype({"weight": float})


def _weights(panel: pd.DataFrame, factors: Shares, cap: float) -> pd.Series:
    """They keep the manifest's mean, and none is more than `cap` times that."""
    weights, mean = panel.weight.copy(), panel.weight.mean()
    for column, of_value in factors.items():
        weights *= panel[column].map(of_value).astype(float).fillna(1)
    descending = np.sort(weights.to_numpy())[::-1]
    rest = descending[::-1].cumsum()[::-1]
    scale = (mean * (len(panel) - cap * np.arange(len(panel))) / rest).max()
    return (weights * scale).clip(upper=cap * mean)


def _shares(
    panel: pd.DataFrame, weights: pd.Series, column: str, values: Iterable[str]
) -> pd.Series:
    sums = weights.groupby(panel[column]).sum().reindex(list(values), fill_value=0)
    return sums / sums.sum()


def _raked(panel: pd.DataFrame, targets: Targets, cap: float) -> tuple[Shares, pd.Series]:
    """Return the factors, and by how much each value's share still falls short."""
    factors = {
        column: dict(targets.factors.get(column) or dict.fromkeys(wanted, 1.0))
        for column, wanted in targets.shares.items()
    }
    for _ in range(ROUNDS):
        short = {}
        for column, wanted in targets.shares.items():
            reached = _shares(panel, _weights(panel, factors, cap), column, wanted)
            for value, share in wanted.items():
                short[column, value] = share - reached[value]
                factors[column][value] *= float(np.clip(share / reached[value], 0.5, 2))
        if max(map(abs, short.values())) < 1e-6:
            break
    return factors, pd.Series(short)


def _lacking(panel: pd.DataFrame, shares: Shares) -> list[tuple[str, str]]:
    return [(c, value) for c in shares for value in shares[c] if value not in set(panel[c])]


def misfits(panel: pd.DataFrame, shares: Shares) -> list[str]:
    """Say which homes the targets have no place for."""
    causes = []
    for column, wanted in shares.items():
        others = panel[column][~panel[column].isin(wanted)]
        if len(panel) and panel[column].isna().all():
            causes.append(f"No home has a value for {column}. Is it a column of the manifest?")
        elif len(others):
            homes = ", ".join(
                f"{home} ({value})" for home, value in others.fillna("empty")[:5].items()
            )
            causes.append(f"These homes' {column} is not among the targets: {homes}.")
    return causes


def fit(panel: pd.DataFrame, shares: Shares, cap: float) -> Targets:
    """Raises `InputError` if this panel cannot be weighted to these shares."""
    causes = misfits(panel, shares) or [
        f"No home has {c} = {value}." for c, value in _lacking(panel, shares)
    ]
    if not causes:
        factors, short = _raked(panel, Targets(shares=shares), cap)
        if short.abs().max() <= TOLERANCE:
            return Targets(shares=shares, factors=factors)
        column, value = map(str, short.index[int(short.argmax())])
        causes.append(
            f"{column} = {value} cannot reach {shares[column][value]:.0%}, with "
            f"{(panel[column] == value).sum()} of {len(panel)} homes, the other targets, and no "
            f"weight above {cap:g} times the mean. Merge it with another, or raise max_weight."
        )
    raise InputError("\n".join(["The homes cannot be weighted to the targets.", *causes]))


def of_one_date(panel: pd.DataFrame, targets: Targets, cap: float) -> dict[str, float]:
    """Rake the date's own homes. If they are too few for that, the whole panel's factors stand."""
    if panel.empty:
        return {}
    factors = targets.factors
    if not _lacking(panel, targets.shares):
        raked, short = _raked(panel, targets, cap)
        if short.abs().max() <= TOLERANCE:
            return dict(_weights(panel, raked, cap).round(6))
    weights = panel.weight * np.prod(
        [panel[c].map(factors[c]).astype(float).fillna(1) for c in factors], axis=0
    )
    return dict(weights.clip(upper=cap * panel.weight).round(6))


def beside_the_population(panel: pd.DataFrame, weights: pd.Series, shares: Shares) -> pd.DataFrame:
    """`weights` has each home's, summed over the dates on which it was in the tabulation."""
    panel, names = panel[panel.index.isin(weights.index)], ["column", "value", "homes"]
    names += ["panel_share", "weighted_share", "population_share"]
    rows = []
    for column, wanted in shares.items() if len(panel) else ():
        counts = panel[column].value_counts()
        weighted = _shares(panel, weights[panel.index], column, wanted)
        for value, share in wanted.items():
            homes = counts.get(value, 0)
            rows.append((column, value, homes, homes / len(panel), weighted[value], share))
    return pd.DataFrame(rows, columns=names).round(6)
