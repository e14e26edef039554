"""Which dates of the catalogue and of the logs bear on each other, going by the index alone.

A run reads these dates, and marks them stale. The answers may hold too many dates, never too few.
"""

from collections.abc import Iterable

from hpe.jobs.store.partitions import Key, overlap
from hpe.jobs.store.state import State
from hpe.schemas.index import Period

CONTEXT_S = 3600.0
"""Ads this far outside a session are matched too, since they give the others' place in a break."""


def _as_broadcast(state: State, recorded: Period | None) -> list[Period]:
    """Return when the ads that bear on footage of this period were broadcast, for each delay."""
    if recorded is None:
        return []
    tuning = state.tuning_log.partitions.values()
    hours = {0, *(n for own in tuning if overlap(own.period, recorded) for n in own.delay_hours)}
    first_s, last_s = recorded[0] - CONTEXT_S, recorded[1] + CONTEXT_S
    return [(first_s - 3600 * (n + 1), last_s - 3600 * n) for n in hours]


def ad_log_dates(state: State, recorded: Period | None, ids: Iterable[Key] = ()) -> set[str]:
    """Return the dates of the ad log that can reach footage of this period, or with these ids."""
    timed = map(state.ad_log.dates_during, _as_broadcast(state, recorded))
    return state.ad_log.dates_with(ids).union(*timed)


def session_dates(state: State, broadcast: Period | None, ids: Iterable[Key] = ()) -> set[str]:
    """Return the dates of the sessions that ads of this period, or for these ids, can reach."""
    table = state.catalogue.table
    timed = table.partitions.items() if broadcast else []
    reached = {
        date
        for date, own in timed
        if any(overlap(period, broadcast) for period in _as_broadcast(state, own.period))
    }
    return reached | table.dates_with(ids)
