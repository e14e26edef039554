"""Open a store for writing: lock it, upgrade it, and finish what a stopped run left half done."""

import contextlib
from collections.abc import Iterator

from hpe.jobs.store import forgetting, lock, migration, publishing, receipts
from hpe.jobs.store import format as store_format
from hpe.jobs.store.files import UNFINISHED, Files
from hpe.jobs.store.state import State
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths


@contextlib.contextmanager
def locked(files: Files, if_new: State | None = None) -> Iterator[StoreWriter]:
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
            store_format.mark(files, paths.FORMAT_VERSION)
        store = StoreWriter(State(files), check_lock)
        if was_stopped:
            store.remove_stray_files()
        migration.migrate(store)
        publishing.publish_recordings(store.state)
        _take_in_receipts(store)
        migration.add_missing_columns(store)
        if store.index.is_forgetting:
            forgetting.finish(store)
        publishing.keep_tables_readable(store.state)
        if is_new and if_new:
            store = StoreWriter(if_new, check_lock)
        yield store
        store.commit()
        store.commit_index()  # which now says that `recordings` is up to date
        publishing.keep_tables_readable(store.state)
        files.remove(paths.WRITING)


def _take_in_receipts(store: StoreWriter) -> None:
    batch, outcomes = receipts.waiting(store.files)
    hearings = receipts.waiting_hearings(store.files)
    store.state.catalogue.load_with(("recording_id", name) for name in (*outcomes, *hearings))
    for name in hearings.keys() & store.entries.keys():
        store.entries[name].take_hearing(hearings[name])
    for name in outcomes.keys() & store.entries.keys():
        receipts.take_in(store.files, batch, store.entries[name], outcomes[name])
    if outcomes or hearings:
        store.commit()
    receipts.close_batch(store.files)
