"""List, add, revise and drop a store's logs in memory, and mark the dates that this makes stale."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from hpe.jobs import locations
from hpe.jobs.schedule import revisions
from hpe.jobs.store import logs
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.partitions import PartitionedTable
from hpe.jobs.store.state import StoreState, ad_log_dates, session_dates
from hpe.schemas.arrow import as_frame, table_of
from hpe.schemas.errors import InputError
from hpe.schemas.index import Period
from hpe.schemas.rows import AD_LOG, NOT_AIRED, TUNING_LOG


@dataclass(frozen=True)
class AiringChanges:
    """How the logs' airings changed. A spot counts once, however many homes were shown it."""

    added: int = 0
    moved: int = 0
    removed: int = 0

    def __str__(self) -> str:
        return f"{self.added:,} added, {self.moved:,} moved, {self.removed:,} removed"

    def __add__(self, other: "AiringChanges") -> "AiringChanges":
        return AiringChanges(
            self.added + other.added, self.moved + other.moved, self.removed + other.removed
        )


def _difference(before: Logs, after: Logs) -> AiringChanges:
    """An ad that leaves one time and comes to another, for one audience and date, has moved."""
    key = ["wall_clock", "audience", "ad_id"]
    old, new = (
        standing[standing.skipped.isna()].drop_duplicates([*key, "start_s"])[
            [*key, "start_s", "local_date"]
        ]
        for standing in map(revisions.standing_ads, (before, after))
    )
    both = old.merge(new, "outer", on=[*key, "start_s"], indicator="side")
    both = both.assign(
        date=both.local_date_x.fillna(both.local_date_y).where(both.wall_clock, ""),
        gone=both.side == "left_only",
        come=both.side == "right_only",
    )
    counts = both.groupby([*key, "date"], dropna=False)[["gone", "come"]].sum()
    moved = int(counts.min(axis=1).sum())
    return AiringChanges(int(counts.come.sum()) - moved, moved, int(counts.gone.sum()) - moved)


def _numbered(state: StoreState, new: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a log's rows with its number and the name that it is stored under, and that name."""
    state.index.last_log += 1
    names = {path: state.forgotten.log_name(path) for path in new.log_path.unique()}
    new = new.assign(log=state.index.last_log, log_path=new.log_path.map(names))
    return new, list(names.values())


def _dates_near(table: PartitionedTable, period: Period | None, paths: list[str]) -> set[str]:
    """Return the dates that have rows in this period, or rows of these logs within a day of it."""
    wider = period and (period[0] - revisions.REACH_S, period[1] + revisions.REACH_S)
    return table.dates_during(period) | {
        date
        for date in table.dates_during(wider)
        if any(
            log_file in paths or log_file.startswith(logs.PATHLESS)
            for log_file in table.partitions[date].logs
        )
    }


def add_ads(
    state: StoreState, new: pd.DataFrame, today: str, replaces: Collection[str] = ()
) -> tuple[pd.DataFrame, AiringChanges]:
    """Return the log's rows that are stored, which leaves out forgotten homes', and their effect.

    It revises the log of its own path, and those in `replaces`.
    """
    new, paths = _numbered(state, new)
    paths, entries = [*paths, *replaces], state.catalogue.entries
    cancels = new.skipped.eq(NOT_AIRED) & new.start_s.notna() & new.ad_id.ne("")
    new = new[new.skipped.isna() | cancels]
    if new.empty:
        return new, AiringChanges()
    unset = {"broadcast_day": None, "span_from_s": None, "span_to_s": None}
    given = replace(
        state.logs(()), ads=as_frame(table_of(new.assign(intake_date=today, **unset), AD_LOG))
    )
    given = replace(given, ads=logs.with_broadcast_days(given, given.ads.utc_offset_s))
    given = state.forgotten.without(given.dated(entries), state.catalogue)
    dates = _dates_near(state.ad_log, logs.airtime_of(given.ads), paths)
    dates |= state.ad_log.dates_with(logs.audience_keys(given.ads))
    dates |= state.ad_log.partitions.keys() & set(logs.ad_dates(given.ads))
    before = state.logs(dates)
    revised = revisions.revised_ads(before, given, paths[0], replaces, entries)
    after = replace(before, ads=revised).dated(entries)
    put_ads(state, after.ads, dates)
    _require_one_currency(state, paths[0])
    return given.ads, _difference(before, after)


def _require_one_currency(state: StoreState, path: str) -> None:
    names = {
        name for partition in state.ad_log.partitions.values() for name in partition.currencies
    }
    if any(name != "$" and name.endswith(("D", "$")) for name in names):  # USD, CAD, A$
        names.discard("$")
    if len(names) > 1:
        raise InputError(
            f"With {path}, the store would have costs in {' and '.join(sorted(names))}, which "
            "cannot be added or compared. Convert its costs, or remove that column."
        )


def add_tuning(state: StoreState, new: pd.DataFrame, replaces: Collection[str] = ()) -> None:
    new, paths = _numbered(state, new[new.from_s < new.to_s])
    if new.empty:
        return
    days = logs.broadcast_days(new.from_s + new.utc_offset_s, 0.002, new.household_id)
    new = as_frame(table_of(new.assign(broadcast_day=days), TUNING_LOG))
    new = state.forgotten.without(replace(state.logs(()), tuning=new), state.catalogue).tuning
    dates = _dates_near(state.tuning_log, logs.tuned_period(new), [*paths, *replaces])
    revised = revisions.revised_tuning(state.logs((), dates).tuning, new, paths[0], replaces)
    _put_tuning(state, revised, dates)


def _dates_of(table: PartitionedTable, path: str) -> list[str]:
    return sorted(date for date, partition in table.partitions.items() if path in partition.logs)


def drop(state: StoreState, path: str) -> AiringChanges:
    changes = AiringChanges()
    for date in _dates_of(state.ad_log, path):
        before = state.logs([date])
        after = replace(before, ads=before.ads[before.ads.log_path != path])
        put_ads(state, after.ads, [date])
        changes += _difference(before, after)
    for date in _dates_of(state.tuning_log, path):
        tuning = state.logs((), [date]).tuning
        _put_tuning(state, tuning[tuning.log_path != path], [date])
    return changes


def rename(state: StoreState, kind: str, new_ids: dict[str, str]) -> None:
    """Give the rows of some homes or sessions their corrected ids.

    If the logs say different things of two ids on one date, they are two homes or sessions, and a
    recording was only filed under the wrong one.
    """
    if not new_ids:
        return
    is_home, new_ids = kind == "household_id", dict(new_ids)
    dates = state.ad_log.dates_with((kind, old) for old in new_ids)
    dates |= {*state.ad_log.partitions, *state.tuning_log.partitions} if is_home else set()
    repeated: dict[str, set[str]] = {}
    for date in sorted(dates):
        stored = state.logs([date], [date] * is_home)
        said = _said_of(stored, kind, {*new_ids, *new_ids.values()})
        both = {old for old, new in new_ids.items() if old in said and new in said}
        new_ids = {o: n for o, n in new_ids.items() if o not in both or said[o] == said[n]}
        if said.keys() & new_ids or stored.ads.household_id.isin(list(new_ids)).any():
            repeated[date] = both
    for date, both in repeated.items():
        stored, dropped = state.logs([date], [date]), list(both & new_ids.keys())
        ads, tuning = stored.ads, stored.tuning
        ads = ads[~(ads.audience_kind.eq(kind) & ads.audience.isin(dropped))]
        ads.loc[ads.audience_kind == kind, "audience"] = ads.audience.replace(new_ids)
        if is_home:
            ads = ads.replace({"household_id": new_ids})
            tuning = tuning[~tuning.household_id.isin(dropped)].replace({"household_id": new_ids})
            _put_tuning(state, tuning, [date])
        put_ads(state, ads, [date])


def _said_of(stored: Logs, kind: str, names: set[str]) -> dict[str, set[tuple[float, str]]]:
    """Return the times of the ads and channels that the logs have for each of these ids."""
    ads = stored.ads.loc[stored.ads.audience_kind == kind, ["audience", "start_s", "ad_id"]]
    found = defaultdict(set)
    for rows in ads, stored.tuning[["household_id", "from_s", "channel"]]:
        for name, *what in rows[rows.iloc[:, 0].isin(list(names))].itertuples(index=False):
            found[name].add((what[0], what[1]))
    return dict(found)


def hide_forgotten_names(state: StoreState) -> None:
    """Rename each log whose path names a forgotten home. No result depends on a log's name."""
    for table, put in (state.ad_log, logs.put_ads), (state.tuning_log, logs.put_tuning):
        paths = {path for partition in table.partitions.values() for path in partition.logs}
        names = {path: state.forgotten.log_name(path) for path in paths}
        for date, listing in list(table.partitions.items()):
            if any(names[path] != path for path in listing.logs):
                stored = as_frame(table.read(date))
                put(table, stored.assign(log_path=stored.log_path.map(names)), [date])


def remove_forgotten_rows(
    state: StoreState, ad_dates: Collection[str], tuning_dates: Collection[str] = ()
) -> bool:
    """Return whether these dates of the logs had any row about a forgotten household."""
    logged_homes: set[str] = set()
    for table, dates in (state.ad_log, ad_dates), (state.tuning_log, tuning_dates):
        for date in dates:
            logged_homes.update(table.read(date)["household_id"].drop_null().unique().to_pylist())

    def kept(stored: Logs) -> Logs:
        return state.forgotten.without(stored, state.catalogue, logged_homes)

    changed = [put_ads(state, kept(state.logs([date])).ads, [date]) for date in ad_dates]
    changed += [_put_tuning(state, kept(state.logs((), [d])).tuning, [d]) for d in tuning_dates]
    return any(changed)


def put_ads(state: StoreState, ads: pd.DataFrame, replacing: Iterable[str]) -> bool:
    changed = logs.put_ads(state.ad_log, ads, replacing)
    for date, rows in changed.items():
        reached = session_dates(state, logs.span_of(rows), logs.ids_named(rows))
        # A spot that matches no session may be overruled from another date's file.
        rivals = state.ad_log.dates_during(logs.airtime_of(rows))
        rivals |= state.ad_log.dates_with(logs.audience_keys(rows))
        state.index.stale_dates |= {date, *reached, *rivals}
    return bool(changed)


def _put_tuning(state: StoreState, tuning: pd.DataFrame, replacing: Iterable[str]) -> bool:
    changed = logs.put_tuning(state.tuning_log, tuning, replacing)
    sessions, stale = state.catalogue.table, state.index.stale_dates
    for rows in changed.values():
        for date in sessions.dates_during(logs.tuned_period(rows)):
            stale |= {date, *ad_log_dates(state, sessions.partitions[date].period)}
        # The index no longer knows the old rows' delays, by which other ads were matched.
        as_broadcast = rows.assign(from_s=rows.from_s - rows.delay_s, to_s=rows.to_s - rows.delay_s)
        for _, delayed in as_broadcast.groupby(rows.delay_s // 3600):
            stale |= state.ad_log.dates_during(logs.tuned_period(delayed))
    return bool(changed)


def listing(state: StoreState) -> pd.DataFrame:
    """Return a row for each log, from the index alone."""
    parts = pd.DataFrame(
        [
            (path, kind, count, date)
            for kind, table in (("ads", state.ad_log), ("tuning", state.tuning_log))
            for date, partition in table.partitions.items()
            for path, count in partition.logs.items()
        ],
        columns=["log", "kind", "rows", "date"],
    )
    return parts.groupby(["log", "kind"], as_index=False).agg(
        rows=("rows", "sum"), first_date=("date", "min"), last_date=("date", "max")
    )


def find_log(state: StoreState, given: locations.Location, kinds: tuple[str, ...]) -> str:
    """Return the stored log that is meant by a path, or by the end of one. The file may be gone."""
    logs = listing(state)
    paths, text = set(logs.log[logs.kind.isin(kinds)]), locations.safe_message(str(given))
    for path in (text, state.forgotten.log_name(locations.identity(given))):
        if path in paths:
            return path
    ending = sorted(path for path in paths if path.endswith(f"/{Path(text).as_posix()}"))
    if len(ending) > 1:
        raise InputError(f"{text} could be any of {', '.join(ending[:5])}. Give its whole path.")
    if not ending:
        raise InputError(
            f"{state.files.name} has no log of {' or '.join(kinds)} called {text}. "
            "`hpe logs` lists its logs."
        )
    return ending[0]
