"""What clients ask beyond the ranking. Each takes counted `airings`, with `household_stated`."""

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.schemas.tables import VARIANTS

MAX_EXPOSURES = 10
SLOTS = ["first", "middle", "last", "alone"]


def by(airings: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the attention rate for each value of these columns."""
    sums = airings.groupby(list(columns), observed=True)[["present_s", "attentive_s"]].sum()
    return uncertainty.rates(airings, columns).join(sums).reset_index()


def with_slot(airings: pd.DataFrame) -> pd.DataFrame:
    first, last = airings.position == 1, airings.position == airings.break_size
    codes = np.select([first & last, first, last], [3, 0, 2], 1)
    return airings.assign(slot=pd.Categorical.from_codes(codes, pd.Index(SLOTS)))


def with_exposure_number(airings: pd.DataFrame) -> pd.DataFrame:
    """Number each home's airings of an ad that had a viewer, and set its first beside each."""
    rows = airings[airings.present_s > 0].sort_values(
        ["date", "session_start", "session_id", "start_s"]
    )
    own = rows.groupby(["ad_id", "household_id"])
    return rows.assign(
        exposure=own.cumcount() + 1,
        first_present_s=own.present_s.transform("first"),
        first_attentive_s=own.attentive_s.transform("first"),
    )


def wear_out(numbered: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Compare each later exposure with the first, within the homes and ads that reached it."""
    later = numbered[numbered.exposure.between(2, MAX_EXPOSURES)]
    table = uncertainty.paired(
        later,
        [*columns, "exposure"],
        ("attentive_s", "present_s"),
        ("first_attentive_s", "first_present_s"),
    )
    names = {"first_rate": "attention_rate", "second_rate": "rate_at_first_exposure"}
    return table.rename(columns=names).reset_index()


def sensitivity(airings: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's rate as measured, and under each of `VARIANTS`."""
    prefixes = {"attention_rate": ""} | {variant: f"{variant}_" for variant in VARIANTS}

    def weighted(column: str) -> pd.Series:
        return (airings[column] * airings.weight).groupby(airings.ad_id).sum()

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
