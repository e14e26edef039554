"""A store opened for one run to change."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from hpe.jobs.store import catalogue, lock, migration, receipts, runs
from hpe.jobs.store import format as store_format
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.files import UNFINISHED, Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.logs import Logs
from hpe.schemas import paths


@dataclass
class StoreWriter:
    """What a store knows, in memory. Loading it changes nothing."""

    files: Files
    entries: Catalogue
    logs: Logs
    forgotten: Forgotten
    lost_rows: dict[str, str]
    """Why each recording that should have rows lacks them."""
    still_held: Callable[[], None] = lambda: None

    @classmethod
    def load(cls, files: Files) -> Self:
        entries = catalogue.load(files)
        lost_rows = catalogue.lost_rows(files, entries.values())
        return cls(files, entries, Logs.load(files), Forgotten.load(files), lost_rows)

    def mark_stale(self) -> None:
        """Call before changing anything that the derived tables are made from."""
        self.files.write_bytes(paths.BEHIND, b"")

    def save_entries(self) -> None:
        self.still_held()
        catalogue.save(self.files, self.entries)

    def save_logs(self, logs: Logs) -> None:
        self.still_held()
        self.logs = self.forgotten.without(logs, self.entries)
        self.logs.save(self.files)

    def remember_as_forgotten(self, forgotten: Forgotten) -> None:
        self.still_held()
        self.forgotten = forgotten
        forgotten.save(self.files)

    def drop_forgotten(self) -> None:
        """Remove the forgotten homes' recordings and log rows. Aggregation removes the rest."""
        gone = [e for e in self.entries.values() if self.forgotten.covers(e.described, e.source)]
        self.mark_stale()
        runs.erase(self.files, [entry.described.recording_id for entry in gone])
        catalogue.remove_rows(self.files, gone)
        for entry in gone:
            del self.entries[entry.described.recording_id]
        self.save_logs(self.logs)
        self.save_entries()


def _take_in_receipts(files: Files) -> None:
    batch, outcomes = receipts.waiting(files)
    if not outcomes:
        receipts.close_batch(files)
        return
    entries = catalogue.saved(files)
    for name in outcomes.keys() & entries.keys():
        receipts.take_in(files, batch, entries[name], outcomes[name])
    catalogue.save(files, entries)


@contextlib.contextmanager
def held(files: Files) -> Iterator[StoreWriter]:
    """Lock the store, making it if need be, and finish what a killed run left half done."""
    with lock.exclusive(files) as still_held:
        files.clear(UNFINISHED)
        store_format.complete(files)
        migration.migrate(files)
        _take_in_receipts(files)
        store = StoreWriter.load(files)
        store.still_held = still_held
        if any(store.forgotten.covers(e.described, e.source) for e in store.entries.values()):
            store.drop_forgotten()
        yield store
