"""A store that one run has locked, and how that run's changes are committed."""

from collections.abc import Callable

from hpe.jobs.store import changes, publishing
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.state import State
from hpe.schemas import paths


class StoreWriter:
    def __init__(self, state: State, check_lock: Callable[[], None]) -> None:
        self.state, self.files, self.index = state, state.files, state.index
        self.check_lock = check_lock
        """Call before a write. It raises if another run has taken the store over."""
        self._committed_json = ""
        self._is_marked_stale = False

    @property
    def entries(self) -> Entries:
        """The catalogue's loaded entries."""
        return self.state.catalogue.entries

    def mark_stale(self) -> None:
        """Refuse reports until the next aggregation. A commit does this if any date is stale."""
        if not self._is_marked_stale:
            self.files.write_bytes(paths.STALE, b"")
            self._is_marked_stale = True

    def mark_up_to_date(self) -> None:
        self.files.remove(paths.STALE)
        self._is_marked_stale = False

    def commit(self) -> None:
        """Make every change to the state count, all at once, and bring `recordings` into line."""
        self.commit_index()
        publishing.publish_recordings(self.state)

    def commit_index(self) -> None:
        state, index = self.state, self.index
        changes.stage_entries(state)
        columns = publishing.recordings_schema(state.catalogue).names
        if index.columns.get("recordings") != columns:
            index.columns["recordings"] = columns
            index.unpublished_dates.update(state.catalogue.dates)
        self.check_lock()
        for table in state.tables:
            table.write()
        if index.stale_dates:
            self.mark_stale()
        content = index.model_dump_json(exclude_defaults=True)
        if content != self._committed_json:
            self.check_lock()
            self.files.write_bytes(paths.INDEX, content.encode())
            self._committed_json = content
            superseded, state.committed_files = state.committed_files, index.versioned_files()
            for path in sorted(superseded - state.committed_files):
                self.files.remove(path)

    def remove_stray_files(self) -> None:
        """Remove the versions that a stopped run never committed, or had not yet removed."""
        folders = [f"{paths.STATE}/{table.name}" for table in self.state.tables]
        current = self.state.committed_files | self.index.versioned_files()
        self.check_lock()
        for folder in (*folders, paths.TALLIES):
            for path in sorted({f"{folder}/{n}" for n in self.files.names(folder)} - current):
                self.files.remove(path)
