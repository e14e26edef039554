"""Bring the derived tables and the tallies up to date, reading only the dates that are stale."""

import logging
from collections.abc import Iterator

from hpe.attention import parameters
from hpe.cluster.pool import Pool
from hpe.jobs.aggregation import deriving, roll_up
from hpe.jobs.store import audit, derived
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, rows, tables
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
    impressions = settings.inputs.impressions
    is_rolled_up = roll_up.is_up_to_date(store, impressions)
    if is_rolled_up and not index.stale_dates and not store.files.exists(paths.STALE):
        return 0
    store.mark_stale()
    redone = _derive_stale_dates(store, settings, pool)
    try:
        roll_up.update(store, impressions)
    except LostFileError as error:
        log.warning("%s The tallies are made again.", error)
        index.tallies = set()
        _mark_for_lost_files(store, verify=True)
        redone += _derive_stale_dates(store, settings, pool)
        store.remove_stray_files()
        roll_up.update(store, impressions)
    store.mark_up_to_date()
    return redone


def _mark_for_new_rules(store: StoreWriter, settings: Settings) -> None:
    rules = rows.AGGREGATION_VERSION, parameters.digest(), settings.attention.model_dump()
    columns = [schema.names for schema in tables.BY_DATE.values()]
    digest = paths.digest(rules, settings.ads.model_dump(), columns)
    if store.index.aggregated_with != digest:
        store.index.aggregated_with = digest
        store.index.stale_dates |= store.state.dates


def _mark_for_lost_files(store: StoreWriter, verify: bool) -> None:
    state, index = store.state, store.index
    dates = state.dates if verify else {*index.stale_dates, *audit.next_dates(state)}
    damage = audit.damage(state, sorted(dates))
    # The report is about to read these.
    recent = {date: index.derived[date] for date in index.recent_dates() if date not in dates}
    damage.dates_to_rebuild |= {d for d in recent if derived.is_damaged(store.files, d, recent[d])}
    if damage.dates_to_rebuild:
        log.warning("Lost files are made again for %s.", ", ".join(sorted(damage.dates_to_rebuild)))
    index.stale_dates |= damage.dates_to_rebuild | damage.dates_to_retry
    index.unpublished_dates |= damage.dates_to_rebuild


def _derive_stale_dates(store: StoreWriter, settings: Settings, pool: Pool) -> int:
    store.commit()
    dates, redone = sorted(store.index.stale_dates), 0
    deriving.clear_the_way(store, dates)
    for batch in _batches(store, dates):
        redone += deriving.derive(store, batch, settings, pool)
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
