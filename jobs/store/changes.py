"""Change a store's catalogue in memory, and mark the dates that this makes stale."""

from hpe.jobs.store import catalogue, links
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
