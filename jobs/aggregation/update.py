"""Bring the derived tables and the totals up to date, reading only the dates that are stale."""

import logging
from collections.abc import Iterator

from hpe.attention import parameters
from hpe.cluster.pool import Pool
from hpe.jobs.aggregation import deriving, roll_up
from hpe.jobs.store import audit, derived
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, rows, tables, tallies
from hpe.schemas.errors import LostFileError
from hpe.schemas.settings import Settings

log = logging.getLogger("hpe")

RECORDINGS_AT_A_TIME = 10_000
DATES_AT_A_TIME = 31
"""Stale dates are taken in batches within both limits, which bounds the driver's memory."""


def update(store: StoreWriter, settings: Settings, pool: Pool, verify: bool = False) -> int:
    """Return how many sessions were redone. With `verify`, look for lost files on every date."""
    index = store.index
    store.commit()
    _mark_for_new_rules(store, settings)
    derived.align_airings(store)
    index.stale_dates |= index.retry_dates
    _mark_for_lost_files(store, verify)
    if index.totals and not index.stale_dates and not store.files.exists(paths.STALE):
        return 0
    store.mark_stale()
    redone = _derive_stale_dates(store, settings, pool)
    # If the totals or a date's old tallies are damaged, a second try sums the current tallies.
    if not any(_rolled_up(store, pool) for _ in range(2)):
        index.stale_dates |= store.state.dates  # a current tally is damaged, so make all again
        redone += _derive_stale_dates(store, settings, pool)
        roll_up.update_totals(store, pool)
    store.mark_up_to_date()
    return redone


def _rolled_up(store: StoreWriter, pool: Pool) -> bool:
    """Return False if a file could not be read. The totals are then discarded."""
    try:
        roll_up.update_totals(store, pool)
    except LostFileError as error:
        log.warning("%s The totals are made again.", error)
        store.index.totals = None
        store.remove_stray_files()
        return False
    return True


def _mark_for_new_rules(store: StoreWriter, settings: Settings) -> None:
    rules = rows.AGGREGATION_VERSION, parameters.digest(), settings.attention.model_dump()
    columns = [schema.names for schema in (*tables.BY_DATE.values(), *tallies.SCHEMAS.values())]
    relabelled = store.state.creatives.register.relabelled
    digest = paths.digest(rules, settings.ads.model_dump(), columns, relabelled)
    if store.index.aggregated_with != digest:
        store.index.aggregated_with = digest
        store.index.stale_dates |= store.state.dates


def _mark_for_lost_files(store: StoreWriter, verify: bool) -> None:
    state, index = store.state, store.index
    dates = state.dates if verify else {*index.stale_dates, *audit.next_dates(state)}
    damage = audit.damage(state, sorted(dates))
    if damage.dates_to_rebuild:
        log.warning("Lost files are made again for %s.", ", ".join(sorted(damage.dates_to_rebuild)))
    index.stale_dates |= damage.dates_to_rebuild | damage.dates_to_retry
    index.unpublished_dates |= damage.dates_to_rebuild
    if audit.has_lost_totals(state):
        index.totals = None
    elif audit.has_lost_ad_tables(state):
        store.mark_stale()


def _derive_stale_dates(store: StoreWriter, settings: Settings, pool: Pool) -> int:
    store.commit()
    dates, redone = sorted(store.index.stale_dates), 0
    deriving.clear_the_way(store, dates)
    for batch in _batches(store, dates):
        redone += deriving.derive(store, batch, settings, pool)
        roll_up.tally_dates(store, batch, pool)
        store.index.stale_dates.difference_update(batch)
        store.commit()
    return redone


def _batches(store: StoreWriter, dates: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    recordings = 0
    for date in dates:
        batch.append(date)
        recordings += len(store.state.catalogue.table.read(date))
        if len(batch) == DATES_AT_A_TIME or recordings >= RECORDINGS_AT_A_TIME or date == dates[-1]:
            yield batch
            batch, recordings = [], 0
