"""Remove forgotten households from the catalogue and the logs. Aggregation removes the rest."""

from hpe.jobs.store import changes, log_changes, recording_files, runs
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.writing import StoreWriter


def begin(store: StoreWriter, forgotten: Forgotten) -> None:
    """From here on, whichever run next opens the store calls `finish`."""
    store.index.is_forgetting = True
    store.commit()
    store.state.forgotten = forgotten
    forgotten.save(store.files)


def finish(store: StoreWriter) -> None:
    state, catalogue = store.state, store.state.catalogue
    store.mark_stale()
    gone = {
        date: [e for e in catalogue.read(date) if state.forgotten.covers(e.described, e.source)]
        for date in catalogue.dates
    }
    runs.erase(store.files, [e.described.recording_id for own in gone.values() for e in own])
    for date in (date for date, entries in gone.items() if entries):
        store.check_lock()
        recording_files.remove(store.files, gone[date])
        catalogue.load([date])
        for entry in gone[date]:
            del catalogue.entries[entry.described.recording_id]
        changes.stage_entries(state)
        catalogue.table.write_rows()
        catalogue.unload()
    logged_dates = list(state.ad_log.partitions), list(state.tuning_log.partitions)
    log_changes.remove_forgotten_rows(state, *logged_dates)
    log_changes.hide_forgotten_names(state)
    store.index.is_forgetting = False
    store.commit()
