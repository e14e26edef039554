"""What a new version of a log replaces of the rows that are stored under its path."""

import numpy as np
import pandas as pd

from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.logs import TOUCH_S, Logs
from hpe.schemas.rows import EVERYONE, ID_AUDIENCES

DAY_S = 86_400
DAY_BEGINS_S = 6 * 3600
REACH_S = DAY_S + DAY_BEGINS_S
"""No two rows of one broadcast day are further apart."""
_OF_THE_FILE = ["log", "intake_date", "broadcast_day", "lists_all_ads"]


def broadcast_days(local_s: pd.Series, length_s: pd.Series | float, whose: pd.Series) -> pd.Series:
    """Name each row's broadcast day, given its local time in seconds since 1970.

    Some logs turn over at midnight and some at dawn. So the hours before dawn go with the day
    before only if that day is in the same file. With neither day there, they stand alone.
    """
    day = (local_s + length_s - 0.001) // DAY_S
    is_early = local_s - day * DAY_S < DAY_BEGINS_S
    present = pd.MultiIndex.from_arrays([whose[~is_early], day[~is_early]])
    follows, leads = (pd.MultiIndex.from_arrays([whose, day - n]).isin(present) for n in (1, 0))
    names = pd.to_datetime(day - (is_early & follows), unit="D").dt.date.astype("str")
    return names.mask(is_early & ~follows & ~leads, names + " before dawn")


def with_broadcast_days(new: Logs, utc_offset_s: pd.Series) -> pd.DataFrame:
    rows, whose = new.ads, new.ads.log.astype("str") + " " + new.audiences()
    days = pd.Series(None, rows.index, "str")
    for own in (rows.skipped.isna(), rows.skipped.notna()):  # only aired rows make a day present
        own &= rows.wall_clock & rows.start_s.notna()
        local_s = (rows.start_s + utc_offset_s)[own]
        days[own] = broadcast_days(local_s, rows.duration_s[own], whose[own])
    return rows.assign(broadcast_day=days)


def _isin(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(others.drop_duplicates()))


def _contents(rows: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(rows.drop(columns=_OF_THE_FILE, errors="ignore"), index=False)


def _revised(old: pd.DataFrame, replaced: np.ndarray, new: pd.DataFrame) -> pd.DataFrame:
    """A row that is given again keeps its number, so an unchanged file overrules nothing."""
    before, now = _contents(old), _contents(new)
    stored = old.set_axis(before)[~before.duplicated().to_numpy()]
    earlier = stored.reindex(now).set_axis(new.index)
    kept = {c: earlier[c].fillna(new[c]) for c in ("log", "intake_date") if c in old}
    new = new.assign(**kept).astype(old.dtypes)
    return pd.concat([old[~replaced & ~before.isin(now)], new], ignore_index=True)


def ads(stored: Logs, new: Logs, paths: list[str], entries: Entries) -> pd.DataFrame:
    """Return all the rows, once `new` has revised the logs of these paths."""
    old, key = stored.ads.assign(audience=stored.audiences()), ["audience_kind", "audience"]
    aired = new.ads.assign(audience=new.audiences())[new.ads.skipped.isna()]
    named, timed = aired.audience_kind.isin(ID_AUDIENCES), aired[aired.wall_clock]
    replaced = _isin(old[key], _with_other_names(aired.loc[named, key], entries))
    replaced |= ~old.wall_clock.to_numpy() & _isin(old[key], aired.loc[~aired.wall_clock, key])
    replaced |= _isin(old[[*key, "broadcast_day"]], timed[[*key, "broadcast_day"]])
    # A version that says who was shown the ads corrects one that did not.
    replaced |= (
        old.audience_kind.eq(EVERYONE) & old.broadcast_day.isin(timed.broadcast_day)
    ).values
    replaced |= _amid(old, timed)
    return _revised(stored.ads, replaced & old.log_path.isin(paths).to_numpy(), new.ads)


def _with_other_names(named: pd.DataFrame, entries: Entries) -> pd.DataFrame:
    """Add the recordings of each session, and each session whose recordings are all named."""
    keys = set(zip(named.audience_kind, named.audience, strict=True))
    sessions: dict[str, set[tuple[str, str]]] = {}
    for name, entry in entries.items():
        sessions.setdefault(entry.described.session_id, set()).add(("recording_id", name))
    for name, recordings in sessions.items():
        if ("session_id", name) in keys or recordings <= keys:
            keys |= {("session_id", name), *recordings}
    return pd.DataFrame(list(keys), columns=named.columns, dtype="str")


def _amid(old: pd.DataFrame, timed: pd.DataFrame) -> np.ndarray:
    """Flag the rows among a new day's spots, which another version may have put on another day."""
    key = ["audience_kind", "audience"]
    days = timed.assign(end_s=timed.start_s + timed.duration_s).groupby([*key, "broadcast_day"])
    spans = days.agg(from_s=("start_s", "min"), to_s=("end_s", "max")).reset_index()
    rows = old.assign(row=np.arange(len(old)), at_s=old.start_s + old.duration_s - TOUCH_S)
    rows = rows.loc[rows.wall_clock & rows.at_s.notna(), [*key, "row", "at_s", "start_s"]]
    met = pd.merge_asof(
        rows.sort_values("at_s"),
        spans.sort_values("from_s"),
        left_on="at_s",
        right_on="from_s",
        by=key,
    )
    return np.isin(np.arange(len(old)), met.row[met.start_s < met.to_s - TOUCH_S])


def tuning(old: pd.DataFrame, new: pd.DataFrame, paths: list[str]) -> pd.DataFrame:
    """Return all the rows, once `new` has revised the logs of these paths.

    A home's day is replaced if `new` gives it again: it repeats one of that day's rows, or covers
    half of their time. Late rows do neither, and change only the time that they cover.
    """
    key, times = ["household_id", "broadcast_day"], ["household_id", "channel", "from_s", "to_s"]
    own = old[old.log_path.isin(paths)]
    spans = new.groupby(key).agg(low=("from_s", "min"), high=("to_s", "max"))
    own = own.join(spans, on=key)
    days = own.assign(
        length_s=own.to_s - own.from_s,
        covered_s=(own.to_s.clip(upper=own.high) - own.from_s.clip(lower=own.low)).clip(lower=0),
        repeated=_isin(own[times], new[times]),
    )[own.low.notna()]
    sums = days.groupby(key)[["length_s", "covered_s", "repeated"]].sum()
    again = sums[(sums.repeated > 0) | (2 * sums.covered_s >= sums.length_s)].reset_index()
    replaced = _isin(old[key], again[key]) & old.log_path.isin(paths).to_numpy()
    return _revised(old, replaced, new)
