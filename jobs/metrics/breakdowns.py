"""What clients ask beyond the ranking.

Each takes rows with a household and its viewing: airings that counted, or tallies of them.
"""

import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.schemas.tables import VARIANTS
from hpe.schemas.tallies import MAX_EXPOSURES, VIEWING


def by(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Return the attention rate and the share watched, for each value of these columns."""
    sums = rows.groupby(list(columns), observed=True)[VIEWING].sum()
    return uncertainty.both_rates(rows, columns).join(sums).reset_index()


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


def wear_out(later: pd.DataFrame, *columns: str, comparisons: int) -> pd.DataFrame:
    """Compare each later exposure with the first, within the homes and ads that reached it."""
    table = uncertainty.paired(
        later,
        [*columns, "exposure"],
        ("attentive_s", "present_s"),
        ("first_attentive_s", "first_present_s"),
        comparisons,
    )
    names = {"first_rate": "attention_rate", "second_rate": "rate_at_first_exposure"}
    return table.rename(columns=names).reset_index()


def sensitivity(homes: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's attention rate and share watched, and both under each of `VARIANTS`."""

    def share(amounts: uncertainty.Share, prefix: str = "") -> pd.Series:
        top, bottom = (uncertainty.weighted(homes, prefix + amount) for amount in amounts)
        return uncertainty.ratio(top.groupby(homes.ad_id).sum(), bottom.groupby(homes.ad_id).sum())

    table = {"attention_rate": share(uncertainty.ATTENTION)}
    table |= {name: share(uncertainty.ATTENTION, f"{name}_") for name in VARIANTS}
    table |= {"starter_attention": share(uncertainty.WATCHED)}
    table |= {f"starter_{name}": share(uncertainty.WATCHED, f"{name}_") for name in VARIANTS}
    return pd.DataFrame(table).dropna(subset="attention_rate")
