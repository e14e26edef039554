"""Other advertisers' ads, pooled so that no one advertiser's figure can be read off."""

from typing import Any

import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.uncertainty import WATCHED
from hpe.schemas.tallies import HOME, WATCHING, weighted

ALL_LENGTHS = "all"
MAX_SHARE_OF_ONE = 0.8
"""Of a pool's viewing time. Above this, the pool's rate is nearly one advertiser's own."""
KEYS = [*HOME, "brand", "ad_id", "length"]
_RATES = ["starter_attention", "starter_attention_low", "starter_attention_high"]
_DIFFERENCES = ["difference", "difference_low", "difference_high"]
COLUMNS: dict[str, Any] = {"length": "str", "households": int, "own_starter_attention": float}
COLUMNS |= dict.fromkeys([*_RATES, "attention_rate", *_DIFFERENCES], float) | {"clear": bool}


def none() -> pd.DataFrame:
    return pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)


def is_anonymous(others: pd.DataFrame) -> bool:
    """Ads without a brand may all be one advertiser's."""
    time = others.groupby("brand", dropna=False)[weighted("present_s")].sum()
    return bool(0 < time.max() <= MAX_SHARE_OF_ONE * time.sum()) if len(time) else False


def for_the_index(others: pd.DataFrame) -> pd.DataFrame:
    """Return the viewing of each other ad, without its id, at the lengths that are anonymous."""
    pools = [own for _, own in others.groupby("length") if is_anonymous(own)]
    rows = uncertainty.summed(pd.concat([others[:0], *pools]), ["length", "ad_id"], WATCHING).drop(
        columns="ad_id"
    )
    return rows.assign(duration_s=rows.length.str.removesuffix(" s").astype(float))


def table(own: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Set the selected ads against the others: all together, and at each of their lengths."""
    groups = {ALL_LENGTHS: (own, others)}
    for length in sorted(set(own.length.dropna()), key=lambda text: (len(text), text)):
        groups[length] = own[own.length == length], others[others.length == length]
    found = []
    for length, (ours, theirs) in groups.items():
        if not is_anonymous(theirs):
            continue
        rows = pd.concat([ours.assign(side="own"), theirs.assign(side="other")], ignore_index=True)
        pairs = uncertainty.differences(rows, "side", WATCHED, len(groups))
        if len(pairs):
            rates, pair = uncertainty.both_rates(rows, ["side"]), pairs.iloc[0]
            ends = pair[_DIFFERENCES].to_numpy(float)
            ends = ends if pair.a == "own" else -ends[[0, 2, 1]]
            found.append(
                rates.loc["other"].to_dict()
                | dict(zip(_DIFFERENCES, ends, strict=True))
                | {"length": length, "clear": pair.clear}
                | {"own_starter_attention": rates.starter_attention["own"]}
            )
    return pd.DataFrame(found, columns=list(COLUMNS)).astype(COLUMNS)
