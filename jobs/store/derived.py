"""A date's files in the derived tables: writing them, and finding the lost and the altered."""

import contextlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store import results
from hpe.jobs.store.creatives import Labels
from hpe.jobs.store.files import Files, RowSink, with_schema
from hpe.jobs.store.state import StoreState
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables
from hpe.schemas.errors import LostFileError
from hpe.schemas.index import DerivedDate, new_version
from hpe.schemas.rows import FailedSession

Rows = dict[str, pa.Table]
"""By the name of the table."""

DATES_A_RUN = 10


def _schemas(store: StoreWriter) -> dict[str, pa.Schema]:
    """Every date gets every log's columns, since readers need all files to agree."""
    extra = (
        tables.column(name, tables.TEXT, "From the ad log") for name in store.state.log_columns
    )
    return tables.BY_DATE | {"airings": pa.schema([*tables.AIRINGS, *extra])}


def rows_of_session(state: StoreState, date: str, session_id: str) -> Rows:
    wanted, found = pc.field("session_id") == session_id, {}
    for name, declared in tables.BY_DATE.items():
        with state.files.parquet(paths.of_date(name, date)) as parquet:
            schema = pa.unify_schemas([declared, parquet.schema_arrow])
        found[name] = state.rows(name, date, schema).filter(wanted)
    return found


def _labelled(airings: pa.Table, labels: dict[str, Labels]) -> pa.Table:
    """Give each airing its creative's labels, where its log has none."""
    which = pc.index_in(airings["ad_id"], pa.array(labels, pa.string()))
    for name in tables.LABELS:
        of_creatives = pa.array(
            [labelled.get(name) for labelled in labels.values()], pa.string()
        ).take(which)
        values = pc.coalesce(airings[f"logged_{name}"], of_creatives)
        airings = airings.set_column(
            airings.schema.get_field_index(name), airings.field(name), values
        )
    return airings


def align_airings(store: StoreWriter) -> None:
    """Give each date's `airings` the logs' present columns and the creatives' present labels.

    Nothing is aggregated again for that.
    """
    files, index, schema = store.files, store.index, _schemas(store)["airings"]
    labels = {
        ad_id: labelled
        for ad_id, labelled in store.state.creatives.register.labels.items()
        if labelled
    }
    digest = paths.digest(sorted(labels.items()))
    same_columns = index.columns.get("log", []) == store.state.log_columns
    if same_columns and index.labelled_with == digest:
        return
    # These match no columns and no labels, so a stopped run's work is repeated.
    rewrites_all, index.labelled_with = not same_columns or index.labelled_with == "?", "?"
    index.columns["log"] = store.state.log_columns if same_columns else [""]
    store.mark_stale()
    store.commit()
    for date, written in index.derived.items():
        if not written.sizes or is_damaged(files, date, written):
            index.stale_dates.add(date)
            continue
        stored, path = store.state.rows("airings", date, schema), paths.of_date("airings", date)
        rows = _labelled(stored, labels)
        if rewrites_all or any(rows[name] != stored[name] for name in tables.LABELS):
            store.check_lock()
            files.write_table(path, rows)
            written.sizes["airings"], written.labels_version = files.size(path), new_version()
    index.columns["log"], index.labelled_with = store.state.log_columns, digest
    store.commit()


def is_damaged(files: Files, date: str, written: DerivedDate) -> bool:
    of_date = {name: paths.of_date(name, date) for name in tables.BY_DATE}
    sizes = files.sizes_of(of_date.values())
    return any(
        not sizes.get(path) or sizes[path] != written.sizes.get(name, sizes[path])
        for name, path in of_date.items()
    )


def rewrite(store: StoreWriter, date: str, kept: list[str | None], new: Iterable[Rows]) -> None:
    """Add `new` to the rows of the sessions in `kept`, where None is the unmatched airings."""
    files, keep, schemas = store.files, pa.array(kept, pa.string()), _schemas(store)
    sinks: dict[str, RowSink] = {}

    def add(name: str, rows: pa.Table) -> None:
        labels = store.state.creatives.register.labels
        sinks[name].add(_labelled(rows, labels) if name == "airings" else rows)

    with contextlib.ExitStack() as stack:
        for name, schema in schemas.items():
            sinks[name] = stack.enter_context(files.writing(paths.of_date(name, date), schema))
            for old in files.batches(paths.of_date(name, date), schema) if kept else []:
                add(name, old.filter(pc.is_in(old["session_id"], keep)))
        for rows in new:
            for name, table in rows.items():
                add(name, with_schema(table, schemas[name]))
        store.check_lock()
    sizes = {name: files.size(paths.of_date(name, date)) for name in sinks}
    store.index.derived[date] = DerivedDate(sizes=sizes, version=new_version())


def remove(store: StoreWriter, date: str) -> None:
    store.check_lock()
    for name in tables.BY_DATE:
        store.files.remove(paths.of_date(name, date))
        store.files.remove_if_empty(f"{name}/date={date}")
    del store.index.derived[date]


@dataclass
class Damage:
    recordings: dict[str, str] = field(default_factory=dict)
    """Those that have lost a file of their own, each with the cause."""
    dates_to_retry: set[str] = field(default_factory=set)
    """The dates of those recordings."""
    dates_to_rebuild: set[str] = field(default_factory=set)
    """Those that have lost a file which aggregation can make again."""


def dates_to_audit(state: StoreState) -> list[str]:
    """Take the dates in turn from one run to the next, so that every one comes round."""
    last = state.index.audited_until
    dates = sorted(state.dates, key=lambda date: (date <= last, date))[:DATES_A_RUN]
    state.index.audited_until = dates[-1] if dates else ""
    return dates


def damage(state: StoreState, dates: list[str]) -> Damage:
    """Raises `LostFileError` for the catalogue and the logs, which nothing can make again."""
    files, found = state.files, Damage()
    for date in dates:
        if lost := results.lost_files_of(files, state.catalogue.table.read(date)):
            found.recordings |= lost
            found.dates_to_retry.add(date)
        for log in state.ad_log, state.tuning_log:
            path = log.partitions[date].path if date in log.partitions else ""
            if path and not files.exists(path):
                raise LostFileError(f"{files.name} has lost {path}. Restore its _state folder.")
        written = state.index.derived.get(date)
        if written and written.sizes:
            is_recorded = date in state.catalogue.table.partitions
            is_unpublished = is_recorded and not files.exists(paths.recordings_of(date))
            if is_unpublished or is_damaged(files, date, written):
                found.dates_to_rebuild.add(date)
    return found


def failed_sessions(files: Files) -> list[FailedSession]:
    return [FailedSession(**row) for row in files.read_json(paths.FAILED_SESSIONS, [])]


def replace_failed_sessions(files: Files, dates: list[str], new: list[FailedSession]) -> None:
    failed = [session for session in failed_sessions(files) if session.date not in dates] + new
    if failed:
        files.write_json(paths.FAILED_SESSIONS, [asdict(session) for session in failed])
    else:
        files.remove(paths.FAILED_SESSIONS)
