"""Which dates of the catalogue and of the logs bear on each other, going by the index alone.

A run reads these dates, and marks them stale. The answers may hold too many dates, never too few.
"""

import bisect
from collections.abc import Iterable

from hpe.jobs.store.catalogue import household_keys
from hpe.jobs.store.partitions import Key, overlap
from hpe.jobs.store.state import State
from hpe.schemas.index import Period

CONTEXT_S = 3600.0
"""Ads this far outside a session are matched too, since they give the others' place in a break."""
NEIGHBOURS = 3
"""A session learns its screen's height from this many of its home's sessions on each side in time.
More would keep a moved camera's old height for longer."""


def _as_broadcast(state: State, recorded: Period | None) -> Period | None:
    """Return when the ads that bear on footage of this period were broadcast."""
    if recorded is None:
        return None
    tuning = state.tuning_log.partitions.values()
    delays_s = [0, *(d for own in tuning if overlap(own.period, recorded) for d in own.delays_s)]
    return recorded[0] - max(delays_s) - CONTEXT_S, recorded[1] - min(delays_s) + CONTEXT_S


def ad_log_dates(state: State, recorded: Period | None, ids: Iterable[Key] = ()) -> set[str]:
    """Return the dates of the ad log that can reach footage of this period, or with these ids."""
    return state.ad_log.dates_during(_as_broadcast(state, recorded)) | state.ad_log.dates_with(ids)


def session_dates(state: State, broadcast: Period | None, ids: Iterable[Key] = ()) -> set[str]:
    """Return the dates of the sessions that ads of this period, or for these ids, can reach."""
    table = state.catalogue.table
    timed = table.partitions.items() if broadcast else []
    reached = {date for date, own in timed if overlap(_as_broadcast(state, own.period), broadcast)}
    return reached | table.dates_with(ids)


def neighbour_dates(state: State, home_dates: set[tuple[str, str]]) -> set[str]:
    """Return the dates whose sessions calibrate, and are calibrated by, a home's on a date."""
    keys = {home: household_keys(home)[0] for home, _ in home_dates}
    known, found = state.catalogue.table.dates_by_key(keys.values()), set()
    for home, date in home_dates:
        own = known.get(keys[home], [])
        first, end = bisect.bisect_left(own, date), bisect.bisect_right(own, date)
        found.update(own[max(0, first - NEIGHBOURS) : end + NEIGHBOURS])
    return found
