"""What clients ask beyond the ranking.

Each takes rows with a household and its viewing: airings that counted, or tallies of them.
"""

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.schemas.tables import VARIANTS
from hpe.schemas.tallies import MAX_EXPOSURES, VIEWING


def by(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the attention rate for each value of these columns."""
    sums = rows.groupby(list(columns), observed=True)[VIEWING].sum()
    return uncertainty.rates(rows, columns).join(sums).reset_index()


def first_exposures(viewed: pd.DataFrame) -> pd.DataFrame:
    """Keep each home's first `MAX_EXPOSURES` airings of each ad, in order, and number them."""
    rows = viewed.sort_values(["date", "session_start", "session_id", "start_s"])
    number = rows.groupby(["ad_id", "household_id"]).cumcount() + 1
    return rows.assign(exposure=number)[number <= MAX_EXPOSURES]


def later_exposures(viewed: pd.DataFrame) -> pd.DataFrame:
    """Return exposures 2 to `MAX_EXPOSURES`, each with the same home's first beside it."""
    rows = first_exposures(viewed)
    first = rows.groupby(["ad_id", "household_id"])[VIEWING].transform("first")
    return rows.join(first.add_prefix("first_"))[rows.exposure > 1]


def wear_out(later: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Compare each later exposure with the first, within the homes and ads that reached it."""
    table = uncertainty.paired(
        later,
        [*columns, "exposure"],
        ("attentive_s", "present_s"),
        ("first_attentive_s", "first_present_s"),
    )
    names = {"first_rate": "attention_rate", "second_rate": "rate_at_first_exposure"}
    return table.rename(columns=names).reset_index()


def sensitivity(homes: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's rate as measured, and under each of `VARIANTS`."""
    prefixes = {"attention_rate": ""} | {variant: f"{variant}_" for variant in VARIANTS}

    def weighted(column: str) -> pd.Series:
        return uncertainty.weighted(homes, column).groupby(homes.ad_id).sum()

    return pd.DataFrame(
        {
            name: uncertainty.ratio(
                weighted(f"{prefix}attentive_s"), weighted(f"{prefix}present_s")
            )
            for name, prefix in prefixes.items()
        }
    ).dropna(subset="attention_rate")


def order_survives(rates: pd.DataFrame) -> pd.DataFrame:
    """For each variant in `sensitivity`'s table: who leads, and how many pairs of ads swap."""
    first, second = np.triu_indices(len(rates), 1)

    def signs(column: str) -> np.ndarray:
        values = rates[column].to_numpy().round(9)
        return np.sign(values[first] - values[second])

    return pd.DataFrame(
        {
            "variant": list(VARIANTS),
            "leader": [rates[v].idxmax() if rates[v].notna().any() else None for v in VARIANTS],
            "pairs": len(first),
            "pairs_swapped": [
                int((signs(v) * signs("attention_rate") < 0).sum()) for v in VARIANTS
            ],
            "largest_change": [(rates[v] - rates.attention_rate).abs().max() for v in VARIANTS],
        }
    )
