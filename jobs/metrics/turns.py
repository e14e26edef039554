"""The moments at which an ad's curve falls or rises by more than chance would explain."""

from typing import Any

import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.uncertainty import WATCHED
from hpe.schemas.tallies import HOME

SPAN_S = 3
"""The seconds before a moment are compared with as many after it."""
MIN_TURN = 0.1
COLUMNS: dict[str, Any] = {
    "ad_id": "str",
    "second": int,
    "households": int,
    "before": float,
    "after": float,
}
COLUMNS |= dict.fromkeys(["difference", "difference_low", "difference_high"], float)


def candidates(curves: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's steepest fall and rise, among the seconds that have an interval."""
    rate = curves.starter_attention.where(curves.starter_attention_low.notna())
    grouped = curves.assign(rate=rate).groupby("ad_id")
    offsets = range(-SPAN_S, SPAN_S)
    around = [
        grouped.rate.shift(-n).where(grouped.second.shift(-n) == curves.second + n) for n in offsets
    ]
    change = sum(own * (1 if n >= 0 else -1) for n, own in zip(offsets, around, strict=True))
    rows = curves[["ad_id", "second"]].assign(change=change / SPAN_S).dropna()
    rows = rows.assign(size=rows.change.abs().round(9), rises=rows.change > 0)
    rows["moments"] = rows.groupby("ad_id").second.transform("size")
    steep = rows[rows["size"] >= MIN_TURN].sort_values("size", ascending=False, kind="stable")
    return steep.drop_duplicates(["ad_id", "rises"])[["ad_id", "second", "moments"]]


def tested(moments: pd.DataFrame, seconds: pd.DataFrame, ad_count: int) -> pd.DataFrame:
    """Keep the `candidates` that are clear, allowing for every moment of every ad."""
    rows = seconds.merge(moments.rename(columns={"second": "moment"}), on="ad_id")
    rows = rows[(rows.second - rows.moment).between(-SPAN_S, SPAN_S - 1)]
    keys, is_after = ["ad_id", "moment", "moments", *HOME], rows.second >= rows.moment
    after, before = (
        uncertainty.summed(own, keys, WATCHED) for own in (rows[is_after], rows[~is_after])
    )
    both = after.merge(before, on=keys, suffixes=("", "_before"))
    earlier = f"{WATCHED[0]}_before", f"{WATCHED[1]}_before"
    found = [none()]
    for count, own in both.groupby(both.moments):
        table = uncertainty.paired(own, ["ad_id", "moment"], WATCHED, earlier, count * ad_count)
        names = {"moment": "second", "first_rate": "after", "second_rate": "before"}
        found.append(table[table.clear].reset_index().rename(columns=names)[list(COLUMNS)])
    return pd.concat(found, ignore_index=True).astype(COLUMNS)


def none() -> pd.DataFrame:
    return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
