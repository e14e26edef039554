"""Which ads are clearly ahead of which, and whether that would hold under other assumptions."""

import numpy as np
import pandas as pd

from hpe.jobs.metrics import cuts, uncertainty
from hpe.jobs.metrics.uncertainty import TUNED_AWAY, WATCHED, Share
from hpe.schemas.tables import VARIANTS

CLOCK_VARIANTS = ["early", "late"]
SAME_DAYPARTS = "same_dayparts"

Pair = tuple[str, str] | None
"""Two ads whose comparison the user asked for."""


def _compared(homes: pd.DataFrame, share: Share, named: Pair) -> pd.DataFrame:
    """The named pair was not picked from the data, so its interval is not widened."""
    table = uncertainty.differences(homes, "ad_id", share).assign(named=False)
    is_named = table.a.isin(named or ()) & table.b.isin(named or ())
    if not is_named.any():
        return table
    alone = uncertainty.differences(homes[homes.ad_id.isin(named or ())], "ad_id", share)
    alone = alone.assign(named=True).set_axis(table.index[is_named])
    return pd.concat([table[~is_named], alone]).sort_index()


def comparisons(
    homes: pd.DataFrame, dayparts: pd.DataFrame, named: Pair
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return every pair of ads, and for each variant what becomes of the clear differences.

    `homes` and `dayparts` are tallies by ad and home, the second by its `value` too.
    """
    pairs = _compared(homes, WATCHED, named)
    variants: dict[str, tuple[pd.DataFrame, Share]] = {
        name: (homes, (f"{name}_{WATCHED[0]}", f"{name}_{WATCHED[1]}"))
        for name in VARIANTS
        if homes[f"{name}_{WATCHED[1]}"].any()  # which a store of format 1 lacks
    }
    if dayparts.value.nunique() > 1:
        variants[SAME_DAYPARTS] = cuts.without_its_effect(dayparts), WATCHED
    forwards, backwards = (pd.MultiIndex.from_frame(pairs[list(own)]) for own in ("ab", "ba"))
    stays, reverses = pd.DataFrame(index=pairs.index), pd.DataFrame(index=pairs.index)
    for name, (rows, share) in variants.items() if pairs.clear.any() else ():
        other = _compared(rows, share, named)
        order = pd.MultiIndex.from_frame(other[["a", "b"]])
        stays[name] = pairs.clear & forwards.isin(order[other.clear.to_numpy()])
        ties = order[(other.difference == 0).to_numpy()]
        reverses[name] = pairs.clear & (backwards.isin(order) | forwards.isin(ties))
    clock = [name for name in CLOCK_VARIANTS if name in stays]
    pairs["needs_right_clock"] = pairs.clear & ~stays[clock].all(axis=1)
    pairs["reversed_by_clock"] = reverses[clock].any(axis=1)
    pairs["owed_to_dayparts"] = pairs.clear & ~stays.get(SAME_DAYPARTS, pairs.clear)
    summary = {
        "variant": stays.columns.astype("str"),
        "differences": pairs.clear.sum(),
        "stay_clear": stays.sum().to_numpy(int),
        "reversed": reverses.sum().to_numpy(int),
    }
    return pairs, pd.DataFrame(summary)


def _as_ranges(ranks: pd.Series) -> str:
    """Write 2, 4, 5 and 6 as "2, 4 to 6"."""
    ordered = np.sort(ranks.to_numpy(int))
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return ", ".join(
        f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs
    )


def standings(ads: pd.DataFrame, pairs: pd.DataFrame, homes: pd.DataFrame) -> pd.DataFrame:
    """Number the ads that have an interval, and say which each is clearly ahead of and behind."""
    ranked = ads.dropna(subset="starter_attention_low").ad_id
    table = pd.DataFrame({"number": range(1, len(ranked) + 1)}, pd.Index(ranked))
    clear = pairs[pairs.clear]
    for name, own, other in ("ahead_of", "a", "b"), ("behind", "b", "a"):
        others = clear[other].map(table.number).groupby(clear[own])
        table[name] = pd.Series({ad: _as_ranges(numbers) for ad, numbers in others}, dtype="str")
        table[f"{name}_count"] = others.size().reindex(table.index, fill_value=0)
    leaving = uncertainty.differences(homes, "ad_id", TUNED_AWAY)
    worse = leaving.a[leaving.clear].value_counts().reindex(table.index, fill_value=0)
    table["zapped"] = 2 * worse > max(1, len(table) - 1)
    return table.rename_axis("ad_id").reset_index()
