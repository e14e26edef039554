"""A store that one run has locked: how its changes are committed, and published as tables."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store import catalogue
from hpe.jobs.store.catalogue import Catalogue, Entries
from hpe.jobs.store.partitions import covering
from hpe.jobs.store.state import StoreState, ad_log_dates
from hpe.schemas import paths, tables
from hpe.schemas.states import Status

_RESERVED = {*tables.RECORDINGS.names, "date"}


def stage_entries(state: StoreState) -> None:
    """Take in whatever has been changed in the catalogue's loaded entries."""
    changed, stale = state.catalogue.stage(), state.index.stale_dates
    state.index.unpublished_dates.update(changed)
    stale.update(changed)
    for date, entries in changed.items():  # logged ads may have gained or lost their only session
        now = state.catalogue.table.partitions.get(date)
        period = covering([catalogue.period_of(entries), now.period if now else None])
        stale |= ad_log_dates(state, period, catalogue.id_keys(entries))


def segment_column(heading: str) -> str:
    return f"segment_{heading}" if heading in _RESERVED else heading


def recordings_schema(catalogue: Catalogue) -> pa.Schema:
    """Every date gets every manifest's columns, since readers need all files to agree."""
    names = map(segment_column, catalogue.segments)
    return pa.schema(
        [*tables.RECORDINGS, *(tables.column(n, tables.TEXT, "A segment") for n in names)]
    )


def recordings_of(catalogue: Catalogue, date: str) -> pa.Table:
    """Return one date of the `recordings` table."""
    entries = [entry for entry in catalogue.read(date) if entry.outcome.status != Status.PENDING]
    stored = catalogue.table.read(date)
    stored = stored.filter(pc.field("status") != Status.PENDING.value)
    columns = {name: stored[name] for name in tables.RECORDINGS.names}
    columns["error"] = [entry.last_attempt.error for entry in entries]
    segments = [[e.described.segments.get(name) for e in entries] for name in catalogue.segments]
    return pa.table([*columns.values(), *segments], schema=recordings_schema(catalogue))


def publish_recordings(state: StoreState) -> None:
    """Call once the catalogue is committed."""
    index, catalogue, files = state.index, state.catalogue, state.files
    if index.unpublished_dates and not catalogue.dates:
        _keep_placeholder(state, "recordings", is_empty=True)
    for date in sorted(index.unpublished_dates, key=lambda d: (d in catalogue.table.partitions, d)):
        if date in catalogue.table.partitions:
            files.write_table(paths.recordings_of(date), recordings_of(catalogue, date))
        else:
            files.remove(paths.recordings_of(date))
    if index.unpublished_dates and catalogue.dates:
        _keep_placeholder(state, "recordings", is_empty=False)
    index.unpublished_dates.clear()


def keep_tables_readable(state: StoreState) -> None:
    """Give each table that has no file one without rows, and take it from those that have."""
    filled = {
        name for partition in state.catalogue.table.partitions.values() for name in partition.tables
    }
    filled |= {"recordings"} if state.catalogue.dates else set()
    filled |= tables.BY_DATE.keys() if state.index.derived else set()
    for name, schema in tables.ALL.items():
        if name not in tables.WHOLE:
            _keep_placeholder(state, name, is_empty=name not in filled)
        elif not state.files.exists(paths.of_whole(name)):
            if state.index.ad_tables:  # it was lost, and must not pass for a result
                state.files.write_bytes(paths.STALE, b"")
            state.files.write_table(paths.of_whole(name), schema.empty_table())


def _keep_placeholder(state: StoreState, name: str, is_empty: bool) -> None:
    files, path = state.files, paths.placeholder(name)
    if is_empty and not files.exists(path):
        files.write_table(path, tables.ALL[name].empty_table())
    elif not is_empty and files.exists(path):
        files.remove(path)
        if name != "recordings":
            files.remove_if_empty(path.rpartition("/")[0])


class StoreWriter:
    def __init__(self, state: StoreState, check_lock: Callable[[], None]) -> None:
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
        publish_recordings(self.state)

    def commit_index(self) -> None:
        state, index = self.state, self.index
        stage_entries(state)
        columns = recordings_schema(state.catalogue).names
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
