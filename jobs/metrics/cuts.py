"""The ways of dividing airings into groups, and the groups' rates."""

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS, WATCHED, ratio
from hpe.schemas import tables
from hpe.schemas.slots import slots
from hpe.schemas.tallies import AD_AND_HOME, BY_SEGMENT, DECIMALS, HOME, WATCHING, weighted

OF_THE_AD = ("ad_id", "name", "brand", "campaign")
PUBLIC = (*OF_THE_AD, "length", "daypart", "programme", "slot", "source", "day", "week")
"""Columns that say nothing of a home. Any other may name a person, so rare values are withheld."""
BUILT_IN = (*PUBLIC, "channel", "position", "break_size", "currency")
NOT_GIVEN, RARE = "(not given)", "(smaller groups)"
_EXPECTED = "expected_s"
_FITTING_ROUNDS = 20


def lengths(duration_s: pd.Series) -> pd.Series:
    return duration_s.round().map("{:.0f} s".format, na_action="ignore").astype("str")


def segments(recordings: pd.DataFrame) -> pd.DataFrame:
    """Return each recording's values of the manifest's own columns, named as cuts."""
    names = recordings.columns.difference(tables.RECORDINGS.names).tolist()
    return recordings.set_index("recording_id")[names].add_prefix(BY_SEGMENT)


def period(column: str, date: str) -> str:
    """Return a date's `day`, or its `week`'s Monday."""
    day = pd.Timestamp(date)
    return f"{day - pd.Timedelta(days=day.weekday() if column == 'week' else 0):%Y-%m-%d}"


def values(column: str, date: str, airings: pd.DataFrame, by_recording: pd.DataFrame) -> pd.Series:
    """Return each airing's value of a column, as text. `by_recording` is from `segments`."""
    if column in by_recording:
        found = airings.recording_id.map(by_recording[column])
    elif column == "length":
        found = lengths(airings.duration_s)
    elif column == "slot":
        found = slots(airings)
    elif column in ("day", "week"):
        found = pd.Series(period(column, date), airings.index)
    elif column in ("position", "break_size"):
        found = airings[column].astype("Int64")
    else:
        found = airings.get(column, pd.Series(None, airings.index, "str"))
    return found.astype("str")


def with_the_rest(rows: pd.DataFrame, viewing: pd.DataFrame) -> pd.DataFrame:
    """Add to one cut's rows, as `NOT_GIVEN`, the part of `viewing` that has none of its values.

    `viewing` has one row for each ad and home.
    """
    keys, amounts = list(AD_AND_HOME), [*WATCHING, *map(weighted, WATCHING)]
    rest = viewing
    if len(rows):
        if round(viewing.present_s.sum() - rows.present_s.sum(), DECIMALS - 2) == 0:
            return rows[[*keys, *amounts, "value", "daypart"]]
        part = rows.groupby(keys)[amounts].sum()
        rest = viewing.set_index(keys).sub(part, fill_value=0).reset_index()
        for amount in WATCHING:
            rest.loc[rest[amount].round(DECIMALS) <= 0, [amount, weighted(amount)]] = 0
    rest = rest[rest.present_s > 0].assign(value=NOT_GIVEN, daypart="")
    return pd.concat([rows[rest.columns], rest], ignore_index=True)


def by_home(rows: pd.DataFrame) -> pd.DataFrame:
    """Sum cuts over their ads, with the watching that each ad's share in each daypart predicts."""
    top, bottom = (rows[weighted(amount)] for amount in WATCHED)
    by = [rows.by, rows.ad_id, rows.daypart.fillna("").mask(rows.by == "daypart", "")]
    share = ratio(top.groupby(by).transform("sum"), bottom.groupby(by).transform("sum")).fillna(0)
    expected = {_EXPECTED: share * rows.starter_s, weighted(_EXPECTED): share * bottom}
    keys = [*HOME, "by", "value"]
    return uncertainty.summed(rows.assign(**expected), keys, [*WATCHING, _EXPECTED])


def is_shared(rows: pd.DataFrame, keys: list[str]) -> pd.Series:
    """Whether each row's group has enough homes to be shown. Sessions may be of one home."""
    homes = rows.household_id.where(rows.household_stated & (rows.present_s > 0))
    return homes.groupby([rows[key] for key in keys]).transform("nunique") >= MIN_HOUSEHOLDS


def names_a_home(texts: pd.Series, household_ids: set[str]) -> pd.Series:
    """A short number, such as a family's size, is taken to equal an id by chance."""
    return texts.isin(household_ids) & ~texts.str.fullmatch(r"\d{1,2}")


def without_rare_values(rows: pd.DataFrame, household_ids: set[str]) -> pd.DataFrame:
    """Pool one cut's rare values, and drop the pool too if it is rare."""
    shown = is_shared(rows, ["value"]) & ~names_a_home(rows.value, household_ids)
    rows = rows.assign(value=rows.value.where(shown, RARE))
    return rows[is_shared(rows, ["value"])]


def comparisons(rows: pd.DataFrame, families: int) -> pd.DataFrame:
    """Compare the values of one cut, from `by_home`.

    `like_for_like` says that a difference is also clear once each ad is set against itself in
    the same daypart, so that it does not follow from which ads ran there, or when.
    """
    rows = rows[~rows.value.isin([NOT_GIVEN, RARE, "unknown"])]
    found = uncertainty.differences(rows, "value", WATCHED, families)
    if not found.clear.any():
        return found.assign(like_for_like=False)
    top, bottom = map(weighted, WATCHED)
    overall = rows[weighted(_EXPECTED)].sum() / rows[bottom].sum()
    levelled = rows.assign(**{top: rows[top] - rows[weighted(_EXPECTED)] + overall * rows[bottom]})
    adjusted = uncertainty.differences(levelled, "value", WATCHED, families)
    held = pd.MultiIndex.from_frame(adjusted[adjusted.clear][["a", "b"]])
    is_held = pd.MultiIndex.from_frame(found[["a", "b"]]).isin(held)
    return found.assign(like_for_like=found.clear & is_held)


def without_its_effect(rows: pd.DataFrame) -> pd.DataFrame:
    """Take out of each ad's watching what it owes to its mix of one cut's values.

    Ads and values are fitted together, as two effects that add, by alternating means.
    """
    top, bottom = map(weighted, WATCHED)
    cells = rows.groupby(["ad_id", "value"])[[top, bottom]].sum().unstack(fill_value=0)
    watched, time = cells[top].to_numpy(), cells[bottom].to_numpy()
    effect = np.zeros(time.shape[1])
    for _ in range(_FITTING_ROUNDS):
        of_ads = (watched - time * effect).sum(axis=1) / time.sum(axis=1).clip(1e-12)
        effect = (watched - time * of_ads[:, None]).sum(axis=0) / time.sum(axis=0).clip(1e-12)
    owed = rows.value.map(dict(zip(cells[top].columns, effect, strict=True))) * rows[bottom]
    return rows.assign(**{top: rows[top] - owed})
