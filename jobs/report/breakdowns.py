"""Divide the selected airings by each cut, and withhold the values that could name a home."""

import pandas as pd

from hpe.jobs.metrics import claims, uncertainty
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.model import Fit
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS
from hpe.jobs.report.selection import OF_THE_AD, PUBLIC, Selection
from hpe.schemas.slots import SLOTS

NOT_GIVEN, RARE = "(not given)", "(smaller groups)"
USUAL_CUTS = ["brand", "campaign", "daypart", "channel", "programme", "length", "slot"]
WEEKS_FROM_DAYS, ALWAYS_WEEKS_FROM_DAYS = 22, 32
"""A selection with so many dates is also divided by week, and from the second, any report."""
_UNTESTED = "day", "length"
"""Lengths are compared by their attentive seconds' cost, since a longer ad is always left more."""


def names_a_home(texts: pd.Series, household_ids: set[str]) -> pd.Series:
    """A short number, such as a family's size, is taken to equal an id by chance."""
    known = pd.Series(texts.dropna().unique(), dtype="str")
    return texts.isin(known[known.isin(household_ids) & ~known.str.fullmatch(r"\d{1,2}")])


def is_shared(rows: pd.DataFrame, *keys: pd.Series) -> pd.Series:
    """Whether each row's group has enough homes to be shown. Sessions may be of one home."""
    homes = rows.household_id.cat.codes.where(rows.household_stated & (rows.present_s > 0))
    return homes.groupby(list(keys), observed=True).transform("nunique") >= MIN_HOUSEHOLDS


def _rates(db: Database, rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    rows = rows.dropna(subset="value")
    sums = rows.groupby(list(by), observed=True)[["present_s", "attentive_s"]].sum().round(6)
    found = uncertainty.both_rates(db.of(rows), by).reset_index()
    return found.merge(sums.reset_index().astype(dict.fromkeys(by, "str")))


def _labelled(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, names=["by"]).reset_index("by").reset_index(drop=True)


def _slots(cut: pd.DataFrame) -> pd.DataFrame:
    rows = cut[cut.by == "slot"].drop(columns="by").rename(columns={"value": "slot"})
    rows = rows.assign(slot=pd.Categorical(rows.slot, SLOTS))
    return rows.sort_values([*{"ad_id"} & set(rows), "slot"], ignore_index=True)


def tables(
    db: Database, fit: Fit, selection: Selection, household_ids: set[str]
) -> dict[str, pd.DataFrame]:
    """Return the rates of each cut, for all the ads and for each, and its comparisons."""
    rows, days = fit.model.rows, len(selection.dates)
    by_week = days >= (WEEKS_FROM_DAYS if selection.where else ALWAYS_WEEKS_FROM_DAYS)
    columns = dict.fromkeys(
        [*selection.by, *USUAL_CUTS, *selection.segments, *["week"] * by_week, "day"]
    )
    viewing, is_seen = rows[[*claims.AMOUNTS, "ad_id"]], rows.selected & (rows.present_s > 0)
    shown, of_ads = {}, {}
    for column in columns:
        values = own = (
            claims.column(db, selection.expression(column)).fillna(NOT_GIVEN).where(is_seen)
        )
        if column not in PUBLIC:
            is_safe = ~names_a_home(values, household_ids)
            own = values.where(is_safe & is_shared(rows, values, rows.ad_id))
            values = values.where((is_safe & is_shared(rows, values)) | ~is_seen, RARE)
            values = values.where(is_shared(rows, values))
        if column == "day" or not values.dropna().isin([NOT_GIVEN, RARE]).all():
            shown[column] = values.astype("category")
            of_ads[selection.titles[column]] = _rates(
                db, viewing.assign(value=own), "value", "ad_id"
            )
    tested = [name for name, own in shown.items() if own.nunique() > 1 and name not in _UNTESTED]
    overall, pairs = {}, {}
    for column, values in shown.items():
        describes = (
            "unit"
            if column in (*OF_THE_AD, "length")
            else "household_id" * (column in selection.segments)
        )
        title, levels = selection.titles[column], claims.of_cut(fit, column, values, describes)
        adjusted = claims.adjusted(levels).set_axis(levels.names.astype("str"))
        overall[title] = _rates(db, viewing.assign(value=values), "value").join(adjusted, "value")
        is_tested = ~levels.names.isin([NOT_GIVEN, RARE, "unknown"]) & (column in tested)
        families = len(selection.by if column in selection.by else tested)
        pairs[title] = claims.cut_comparisons(levels, is_tested, families)
    every, each = _labelled(overall), _labelled(of_ads)
    return {
        "slots": _slots(every),
        "ad_slots": _slots(each),
        "breakdowns": every[every.by != "slot"].reset_index(drop=True),
        "ad_breakdowns": each[each.by != "slot"].reset_index(drop=True),
        "cut_comparisons": _labelled(pairs),
    }
