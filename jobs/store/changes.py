"""Change a store's catalogue and logs in memory, and mark the dates that this makes stale."""

from collections.abc import Collection, Iterable

import pandas as pd

from hpe.jobs.store import catalogue, links, logs
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.partitions import covering
from hpe.jobs.store.state import State


def stage_entries(state: State) -> None:
    """Take in whatever has been changed in the catalogue's loaded entries."""
    changed, stale = state.catalogue.stage(), state.index.stale_dates
    state.index.unpublished_dates.update(changed)
    stale.update(changed)
    for date, entries in changed.items():  # logged ads may have gained or lost their only session
        now = state.catalogue.table.partitions.get(date)
        period = covering([catalogue.period_of(entries), now.period if now else None])
        stale |= links.ad_log_dates(state, period, catalogue.id_keys(entries))


def add_ads(state: State, new: pd.DataFrame, today: str) -> pd.DataFrame:
    """Return the rows that were added, which leaves out those of forgotten households."""
    state.index.last_log += 1
    dates = state.ad_log.dates_during(logs.span_of(new))
    if not new.wall_clock.any():
        dates |= state.ad_log.dates_with(logs.audience_keys(new))
    merged = state.logs(dates).with_ads(new.assign(log=state.index.last_log, intake_date=today))
    ads = state.forgotten.without(merged.dated(state.catalogue.entries), state.catalogue).ads
    _put_ads(state, ads, dates)
    return ads[ads.log == state.index.last_log]


def add_tuning(state: State, new: pd.DataFrame) -> None:
    dates = state.tuning_log.dates_during(logs.tuned_period(new))
    merged = state.logs((), dates).with_tuning(new)
    _put_tuning(state, state.forgotten.without(merged, state.catalogue).tuning, dates)


def remove_forgotten_rows(
    state: State, ad_dates: Collection[str], tuning_dates: Collection[str] = ()
) -> bool:
    """Return whether these dates of the logs had any row about a forgotten household."""
    logged_homes: set[str] = set()
    for table, dates in (state.ad_log, ad_dates), (state.tuning_log, tuning_dates):
        for date in dates:
            logged_homes.update(table.read(date)["household_id"].drop_null().unique().to_pylist())

    def kept(stored: Logs) -> Logs:
        return state.forgotten.without(stored, state.catalogue, logged_homes)

    changed = [_put_ads(state, kept(state.logs([date])).ads, [date]) for date in ad_dates]
    changed += [_put_tuning(state, kept(state.logs((), [d])).tuning, [d]) for d in tuning_dates]
    return any(changed)


def _put_ads(state: State, ads: pd.DataFrame, replacing: Iterable[str]) -> bool:
    changed = logs.put_ads(state.ad_log, ads, replacing)
    for date, rows in changed.items():
        reached = links.session_dates(state, logs.span_of(rows), logs.ids_named(rows))
        state.index.stale_dates |= {date, *reached}
    return bool(changed)


def _put_tuning(state: State, tuning: pd.DataFrame, replacing: Iterable[str]) -> bool:
    changed = logs.put_tuning(state.tuning_log, tuning, replacing)
    sessions, stale = state.catalogue.table, state.index.stale_dates
    for rows in changed.values():
        for date in sessions.dates_during(logs.tuned_period(rows)):
            stale |= {date, *links.ad_log_dates(state, sessions.partitions[date].period)}
        # The index no longer knows the old rows' delays, by which other ads were matched.
        as_broadcast = rows.assign(from_s=rows.from_s - rows.delay_s, to_s=rows.to_s - rows.delay_s)
        stale |= state.ad_log.dates_during(logs.tuned_period(as_broadcast))
    return bool(changed)
