"""Open a store for writing: lock it, upgrade it, and finish what a stopped run left half done."""

import contextlib
from collections.abc import Iterator

from hpe.jobs.schedule import log_changes
from hpe.jobs.store import formats, lock, migration, results, runs, writing
from hpe.jobs.store.files import UNFINISHED, Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.reviewed import Reviewed
from hpe.jobs.store.state import StoreState
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths


def begin_forgetting(store: StoreWriter, forgotten: Forgotten) -> None:
    """From here on, whichever run next opens the store calls `finish`."""
    store.index.is_forgetting = True
    store.commit()
    store.state.forgotten = forgotten
    forgotten.save(store.files)


def finish_forgetting(store: StoreWriter) -> None:
    state, catalogue = store.state, store.state.catalogue
    store.mark_stale()
    gone = {
        date: [e for e in catalogue.read(date) if state.forgotten.covers(e.described, e.source)]
        for date in catalogue.dates
    }
    recording_ids = [entry.described.recording_id for of_date in gone.values() for entry in of_date]
    runs.erase(store.files, recording_ids)
    store.files.clear(paths.PIECES)
    Reviewed(store.files).forget(state, set(recording_ids))
    for date in (date for date, entries in gone.items() if entries):
        store.check_lock()
        results.remove_files(store.files, gone[date])
        catalogue.load([date])
        for entry in gone[date]:
            del catalogue.entries[entry.described.recording_id]
        writing.stage_entries(state)
        catalogue.table.write_rows()
        catalogue.unload()
    logged_dates = list(state.ad_log.partitions), list(state.tuning_log.partitions)
    log_changes.remove_forgotten_rows(state, *logged_dates)
    log_changes.hide_forgotten_names(state)
    store.index.is_forgetting = False
    store.commit()


@contextlib.contextmanager
def locked(files: Files, if_new: StoreState | None = None) -> Iterator[StoreWriter]:
    """Make the store if need be. Changes are committed at the end, unless an error is raised.

    `if_new` is a state that was prepared before the store existed. It is used only if no other run
    has made the store since.
    """
    with lock.exclusive(files) as check_lock:
        files.clear(UNFINISHED)
        was_stopped = files.exists(paths.WRITING)
        files.write_bytes(paths.WRITING, b"")
        is_new = not files.exists(paths.FORMAT)
        if is_new:
            formats.mark(files, paths.FORMAT_VERSION)
        store = StoreWriter(StoreState(files), check_lock)
        if was_stopped:
            store.remove_stray_files()
        migration.migrate(store)
        writing.publish_recordings(store.state)
        _take_in_receipts(store)
        migration.add_missing_columns(store)
        if store.index.is_forgetting:
            finish_forgetting(store)
        writing.keep_tables_readable(store.state)
        if is_new and if_new:
            store = StoreWriter(if_new, check_lock)
        yield store
        store.commit()
        store.commit_index()  # which now says that `recordings` is up to date
        writing.keep_tables_readable(store.state)
        files.remove(paths.WRITING)


def _take_in_receipts(store: StoreWriter) -> None:
    batch, outcomes = results.waiting_receipts(store.files)
    hearings = results.waiting_hearings(store.files)
    store.state.catalogue.load_with(("recording_id", name) for name in (*outcomes, *hearings))
    for name in hearings.keys() & store.entries.keys():
        store.entries[name].take_hearing(hearings[name])
    for name in outcomes.keys() & store.entries.keys():
        results.take_in(store.files, batch, store.entries[name], outcomes[name])
    if outcomes or hearings:
        store.commit()
    results.close_batch(store.files)
