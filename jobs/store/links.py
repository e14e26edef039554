"""Which dates of the catalogue and of the logs bear on each other, going by the index alone.

A run reads these dates, and marks them stale. The answers may hold too many dates, never too few.
"""

from collections.abc import Iterable

from hpe.jobs.store.partitions import Key, overlap
from hpe.jobs.store.state import State
from hpe.schemas.index import Period

CONTEXT_S = 3600.0
"""Ads this far outside a session are matched too, since they give the others' place in a break."""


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
