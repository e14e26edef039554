"""A store opened for one run to change."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

from hpe.jobs.store import catalogue, lock, runs
from hpe.jobs.store import format as store_format
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.files import UNFINISHED, Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.logs import Logs
from hpe.schemas import paths


@dataclass
class Held:
    """What a store knows, in memory. Loading it changes nothing."""

    files: Files
    entries: Catalogue
    logs: Logs
    forgotten: Forgotten
    still_held: Callable[[], None] = lambda: None

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(files, catalogue.load(files), Logs.load(files), Forgotten.load(files))

    def fall_behind(self) -> None:
        """Call before changing anything that the derived tables are made from."""
        self.files.write_bytes(paths.BEHIND, b"")

    def remove_report(self) -> None:
        self.files.remove(paths.REPORT)
        self.files.remove(paths.WORKBOOK)
        self.files.clear(paths.EXPORTS)

    def save_entries(self) -> None:
        self.still_held()
        catalogue.save(self.files, self.entries)

    def save_logs(self, logs: Logs) -> None:
        self.still_held()
        self.logs = self.forgotten.without(logs, self.entries)
        self.logs.save(self.files)

    def drop_forgotten(self) -> None:
        gone = [e for e in self.entries.values() if self.forgotten.covers(e.described, e.source)]
        if gone:
            self.fall_behind()
            self.remove_report()
            runs.erase(self.files, [entry.described.recording_id for entry in gone])
            catalogue.remove_rows(self.files, gone)
            for entry in gone:
                del self.entries[entry.described.recording_id]
            self.save_logs(self.logs)
            self.save_entries()


@contextlib.contextmanager
def held(files: Files) -> Iterator[Held]:
    """Lock the store, making it if need be, and finish what a killed run left half done."""
    with lock.exclusive(files) as still_held:
        files.clear(UNFINISHED)
        store_format.complete(files)
        store = Held.load(files)
        store.still_held = still_held
        if files.names(paths.RECEIPTS):
            store.save_entries()
        store.drop_forgotten()
        yield store
