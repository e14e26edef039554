"""Keep the tables that users read in step with the index: `recordings`, and the empty tables."""

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.state import State
from hpe.schemas import paths, tables
from hpe.schemas.states import Status

_RESERVED = {*tables.RECORDINGS.names, "date"}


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
    own = {name: stored[name] for name in tables.RECORDINGS.names}
    own["error"] = [entry.last_attempt.error for entry in entries]
    segments = [[e.described.segments.get(name) for e in entries] for name in catalogue.segments]
    return pa.table([*own.values(), *segments], schema=recordings_schema(catalogue))


def publish_recordings(state: State) -> None:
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


def keep_tables_readable(state: State) -> None:
    """Give each table that has no file one without rows, and take it from those that have."""
    filled = {name for own in state.catalogue.table.partitions.values() for name in own.tables}
    filled |= {"recordings"} if state.catalogue.dates else set()
    filled |= tables.BY_DATE.keys() if state.index.derived else set()
    for name, schema in tables.ALL.items():
        if name not in tables.WHOLE:
            _keep_placeholder(state, name, is_empty=name not in filled)
        elif not state.files.exists(paths.of_whole(name)):
            if state.index.ad_tables:  # it was lost, and must not pass for a result
                state.files.write_bytes(paths.STALE, b"")
            state.files.write_table(paths.of_whole(name), schema.empty_table())


def _keep_placeholder(state: State, name: str, is_empty: bool) -> None:
    files, path = state.files, paths.placeholder(name)
    if is_empty and not files.exists(path):
        files.write_table(path, tables.ALL[name].empty_table())
    elif not is_empty and files.exists(path):
        files.remove(path)
        if name != "recordings":
            files.remove_if_empty(path.rpartition("/")[0])
