"""Ad and tuning logs, and how their rows are stored by date."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.partitions import Key, PartitionedTable, covering
from hpe.schemas import rows
from hpe.schemas.arrow import as_frame, table_of
from hpe.schemas.index import Partition, Period

DAY_S = 86_400
DAY_BEGINS_S = 6 * 3600
TOUCH_S = 1.0
"""Two logs that follow each other may overlap by this much, through rounding alone."""
PATHLESS = "earlier-"
"""Begins the name of a log whose path was not kept."""
AUDIENCE_KEY = ["audience_kind", "audience"]


def within_span(
    start_s: np.ndarray, duration_s: np.ndarray, from_s: float, to_s: float
) -> np.ndarray:
    shared_s = np.minimum(start_s + duration_s, to_s) - np.maximum(start_s, from_s)
    return shared_s >= np.minimum(TOUCH_S + 0.001, duration_s / 2)


@dataclass(frozen=True)
class Logs:
    """The rows of some dates, as `rows.AD_LOG` and `rows.TUNING_LOG`."""

    ads: pd.DataFrame
    tuning: pd.DataFrame
    channel_aliases: dict[str, str] = field(default_factory=dict)

    def usual_names(self, channels: pd.Series) -> pd.Series:
        """Return the channels, with each alias replaced by what it stands for."""
        aliases = {alias.casefold(): name for alias, name in self.channel_aliases.items()}
        names = {name: aliases.get(name.casefold(), name) for name in channels.dropna().unique()}
        return channels.map(names).astype("str")

    def channel_key(self, name: str) -> str:
        """Return what is the same for all of a channel's names."""
        aliases = self.channel_aliases.items()
        return next((to for a, to in aliases if a.casefold() == name.casefold()), name).casefold()

    def audiences(self) -> pd.Series:
        """Return each ad's audience, with a channel's key in place of its name."""
        names, is_channel = self.ads.audience, self.ads.audience_kind == "channel"
        keys = {name: self.channel_key(name) for name in names[is_channel].unique()}
        return names.mask(is_channel, names.map(keys).astype("str"))

    def dated(self, entries: Entries) -> "Logs":
        """Give each row of offsets the date of the session that it names, if that is known."""
        sessions = defaultdict(list)
        for entry in entries.values():
            sessions[entry.described.session_id].append(entry)
        by_session = {name: rows.session_date(members) for name, members in sessions.items()}
        by_recording = {n: by_session[entry.described.session_id] for n, entry in entries.items()}
        ads, dates = self.ads, self.ads.local_date.astype("str")
        for kind, known in ("recording_id", by_recording), ("session_id", by_session):
            undated = ~ads.wall_clock & (ads.audience_kind == kind) & dates.isna()
            dates = dates.mask(undated, ads.audience.map(known).astype("str"))
        return replace(self, ads=ads.assign(local_date=dates))


def ad_dates(ads: pd.DataFrame) -> pd.Series:
    """Return the date under which each row is stored, and shown if it matches no session."""
    return ads.local_date.fillna(ads.intake_date)


def ids_named(ads: pd.DataFrame) -> list[Key]:
    named = ads.loc[ads.audience_kind.isin(rows.ID_AUDIENCES), AUDIENCE_KEY].drop_duplicates()
    return list(zip(named.audience_kind, named.audience, strict=True))


def audience_keys(ads: pd.DataFrame) -> list[Key]:
    """Return the audiences whose rows cannot all be found by time."""
    offsets = ads.loc[~ads.wall_clock, AUDIENCE_KEY].drop_duplicates()
    return [*ids_named(ads), *zip(offsets.audience_kind, offsets.audience, strict=True)]


def _period(from_s: pd.Series, to_s: pd.Series) -> Period | None:
    return (float(from_s.min()), float(to_s.max())) if from_s.notna().any() else None


def span_of(ads: pd.DataFrame) -> Period | None:
    """Return the time on which these rows bear."""
    timed = ads[ads.wall_clock]
    return covering([_period(timed.span_from_s, timed.span_to_s), airtime_of(ads)])


def airtime_of(ads: pd.DataFrame) -> Period | None:
    timed = ads[ads.wall_clock]
    return _period(timed.start_s, timed.start_s + timed.duration_s)


def tuned_period(tuning: pd.DataFrame) -> Period | None:
    return _period(tuning.from_s, tuning.to_s)


def _counts(chosen: pd.DataFrame) -> dict[str, int]:
    return {str(path): int(count) for path, count in chosen.groupby("log_path").size().items()}


def put_ads(
    table: PartitionedTable, ads: pd.DataFrame, replacing: Iterable[str]
) -> dict[str, pd.DataFrame]:
    def describe(chosen: pd.DataFrame) -> tuple[Partition, list[Key]]:
        names = {name for text in chosen.others.dropna().unique() for name in json.loads(text)}
        aired = chosen[chosen.skipped.isna()]
        return Partition(
            period=span_of(chosen),
            lacks_zones=bool((chosen.wall_clock & chosen.utc_offset_s.isna()).any()),
            segments=sorted(names),
            logs=_counts(chosen),
            channels=sorted(
                set(aired.audience[aired.wall_clock & aired.audience_kind.eq("channel")])
            ),
            currencies=sorted(aired.currency.dropna().unique()),
        ), audience_keys(chosen)

    order = [*AUDIENCE_KEY, "start_s", "ad_id", "log_path", "skipped"]
    return _put(table, ads, ad_dates(ads), replacing, order, describe)


def put_tuning(
    table: PartitionedTable, tuning: pd.DataFrame, replacing: Iterable[str]
) -> dict[str, pd.DataFrame]:
    def describe(chosen: pd.DataFrame) -> tuple[Partition, list[Key]]:
        hours = sorted((chosen.delay_s // 3600).astype(int).unique().tolist())
        return Partition(period=tuned_period(chosen), delay_hours=hours, logs=_counts(chosen)), []

    order = ["household_id", "from_s", "log"]
    utc_days = (tuning.from_s // 86_400).to_numpy(np.int64).astype("datetime64[D]").astype(str)
    return _put(table, tuning, pd.Series(utc_days), replacing, order, describe)


def _put(
    table: PartitionedTable,
    new: pd.DataFrame,
    dates: pd.Series,
    replacing: Iterable[str],
    order: list[str],
    describe: Callable[[pd.DataFrame], tuple[Partition, list[Key]]],
) -> dict[str, pd.DataFrame]:
    """Replace the rows of the dates in `replacing`, and add to those of any other date.

    Returns the old and the new rows together, for each date that changed.
    """
    replaced, changes = set(replacing), {}
    positions = {str(date): places for date, places in dates.groupby(dates).indices.items()}
    for date in sorted(replaced | positions.keys()):
        before, after = table.read(date), table_of(new.iloc[positions.get(date, [])], table.schema)
        after = after if date in replaced else pa.concat_tables([before, after])
        after = after.sort_by(
            [(name, "ascending") for name in order]
        )  # so equal rows compare equal
        if not after.equals(before):
            table.put(date, after, *describe(as_frame(after)))
            changes[date] = as_frame(pa.concat_tables([before, after]))
    return changes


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
    for is_part in (
        rows.skipped.isna(),
        rows.skipped.notna(),
    ):  # only aired rows make a day present
        is_part &= rows.wall_clock & rows.start_s.notna()
        local_s = (rows.start_s + utc_offset_s)[is_part]
        days[is_part] = broadcast_days(local_s, rows.duration_s[is_part], whose[is_part])
    return rows.assign(broadcast_day=days)
